//! What goes wrong, and how often.

use clap::ValueEnum;
use fastrand::Rng;
use idempotency_tests::{Mishap, Node, Proxy, Server};
use tokio::sync::Mutex;

use crate::crew::Worker;
use crate::messages::{LEASE, MAX_RUN_TIME, STORE_TIMEOUT};
use crate::{Kind, Options};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Fault {
    /// SIGKILL for a worker.
    Kill,
    /// SIGSTOP for a worker, past its leases and now and then past `max_run_time`.
    Pause,
    /// A connection breaks, just before or after the server acts on a request.
    Drop,
    /// A reply is late, or a request arrives after its connection broke.
    Delay,
    /// SIGKILL for the server, and a restart.
    Crash,
}

/// The round's faults, in order. Any five or more hold every kind.
pub(crate) fn plan(options: &Options, rng: &mut Rng) -> Vec<Fault> {
    use Fault::{Crash, Delay, Drop, Kill, Pause};
    let fault = |number: usize| match options.store {
        // A worker is SQLite's server, and there is no network.
        Kind::Sqlite => [Kill, Pause][number % 2],
        _ if number % 40 == 4 => Crash,
        _ => [Kill, Pause, Drop, Delay][number % 4],
    };
    let mut plan: Vec<_> =
        (0..options.faults).map(|number| options.only.unwrap_or(fault(number))).collect();
    rng.shuffle(&mut plan);
    plan
}

/// A store's server, and the proxy through which workers reach it.
pub(crate) struct Remote {
    pub(crate) server: Mutex<Server>,
    pub(crate) proxy: Proxy,
    /// A text that only the most delicate request holds.
    pub(crate) commit: &'static str,
}

impl Fault {
    /// Returns when the fault has struck and, if it has an end, is over.
    pub(crate) async fn inject(self, workers: &[Worker], remote: Option<&Remote>, mut rng: Rng) {
        let worker = &workers[rng.usize(..workers.len())];
        let remote = || remote.expect("this fault needs a store with a server");
        let delay = (LEASE + STORE_TIMEOUT).mul_f32(rng.f32());
        let mishaps = match self {
            Self::Kill => return worker.kill().await,
            Self::Pause if rng.u8(..10) == 0 => {
                return worker.pause(MAX_RUN_TIME + 2 * LEASE).await;
            }
            Self::Pause => return worker.pause(LEASE.mul_f32(2.0 + rng.f32())).await,
            Self::Crash => {
                let server = remote().server.lock().await;
                let node = Node::clone(&server);
                let crash = move || ["crash", "restart"].map(|order| node.servers(&[order]));
                tokio::task::spawn_blocking(crash).await.expect("the server restarts");
                return;
            }
            Self::Drop => [Mishap::LoseReply, Mishap::LoseRequest],
            Self::Delay => [Mishap::DelayReply(delay), Mishap::Stray(delay)],
        };
        let text = if rng.bool() { remote().commit } else { "" };
        let sprung = remote().proxy.trap(text, mishaps[rng.usize(..2)]);
        sprung.await.expect("the proxy outlives the round");
    }
}
