//! The fault harness: worker processes send duplicates to a real store while things break.
//!
//! `round` starts the server and plays the clients, `faults` breaks things, and `check` holds the
//! history against the guarantee. `crew` runs the processes, each of which is this program again
//! as a `worker`, spoken to in `messages`. `unfenced` is a broken store for the checker to catch.

mod check;
mod crew;
mod faults;
mod messages;
mod round;
mod unfenced;
mod worker;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use tokio::signal::ctrl_c;
use tokio::signal::unix::{SignalKind, signal};

use self::faults::Fault;

/// Sends overlapping duplicate commands to a throwaway store under faults, and checks the outcome.
#[derive(Debug, Parser)]
struct Options {
    /// The store to start and test.
    #[arg(long)]
    store: Kind,
    /// Chooses the commands and the faults. Their timing is the machine's.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many commands to send, two to four for each key. Retries come on top.
    #[arg(long, default_value_t = 600)]
    commands: usize,
    /// How many faults to spread among them.
    #[arg(long, default_value_t = 12)]
    faults: usize,
    /// Inject only this kind of fault.
    #[arg(long)]
    only: Option<Fault>,
    /// Use a store that lets a stale owner complete, which the checker must catch.
    #[arg(long)]
    unfenced: bool,
    /// Be a worker on the store at this URL.
    #[arg(long, hide = true)]
    worker: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    Sqlite,
    Postgres,
    Mysql,
    Mariadb,
    Redis,
}

impl Kind {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(url) = &options.worker {
        worker::serve(options.store, url, options.unfenced).await;
        return ExitCode::SUCCESS;
    }

    // Dropping the round ends its workers and its server.
    let mut terminate = signal(SignalKind::terminate()).expect("a signal handler");
    let history = tokio::select! {
        history = round::play(&options) => history,
        _ = ctrl_c() => return ExitCode::FAILURE,
        _ = terminate.recv() => return ExitCode::FAILURE,
    };
    println!("{}, seed {}: {history}", options.store.name(), options.seed);
    let violations = check::violations(&history);
    for violation in violations.iter().take(20) {
        println!("{violation}");
    }
    println!("violations: {}", violations.len());
    if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
