//! Everything that is timed.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use idempotency_benches::growth::{records, sizes, soak};
use idempotency_benches::measure::{Bench, Effort, runtime};
use idempotency_benches::{fingerprint, report, round_trips, scratch, sql, unguarded};
use idempotency_peers::{medi, rows};

/// Started by benches/run, whose header describes the groups and options.
#[derive(Parser)]
struct Arguments {
    #[arg(required = true)]
    groups: Vec<Group>,
    #[arg(long)]
    quick: bool,
    #[arg(long)]
    spin: Option<String>,
    #[arg(long)]
    chart: Option<PathBuf>,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    soak_seconds: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    Fingerprint,
    Mediator,
    Memory,
    Http,
    Postgres,
    Redis,
    Transaction,
    Mysql,
    Sqlite,
    Records,
    Sizes,
    Soak,
    Build,
    RoundTrips,
    Telemetry,
    Divan,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let effort = if arguments.quick { Effort::Quick } else { Effort::Full };
    let new_bench = || Bench { effort, spin: arguments.spin.clone(), rows: Vec::new() };
    let soak_length = Duration::from_secs(arguments.soak_seconds.unwrap_or(effort.pick(600, 5)));

    let mut table = new_bench();
    let outcome = arguments.groups.iter().try_for_each(|group| match group {
        Group::Fingerprint => fingerprint::compare(&mut table),
        Group::Mediator => rows::mediator(&mut table),
        Group::Memory => rows::memory(&mut table),
        Group::Http => rows::layer(&mut table),
        Group::Postgres => sql::postgres(&mut table),
        Group::Redis => rows::redis(&mut table),
        Group::Transaction => sql::transactions(&mut table),
        Group::Mysql => sql::mysql(&mut table),
        Group::Sqlite => sql::sqlite(&mut table),
        Group::Records => records::report(&mut new_bench()),
        Group::Sizes => sizes::report(&mut new_bench()),
        Group::Soak => runtime().block_on(soak::report(soak_length)),
        Group::Build => scratch::build_times(effort),
        Group::RoundTrips => runtime().block_on(round_trips::report(effort)),
        Group::Telemetry => scratch::idle_telemetry(&mut new_bench()),
        Group::Divan => {
            divan::Divan::default().run_benches();
            Ok(())
        }
    });
    // A failure should not cost the rows that were measured before it.
    report::comparisons("Side by side", &table.rows);
    outcome?;
    if let Some(path) = arguments.chart {
        std::fs::write(path, report::chart::svg(&table.rows))?;
    }
    Ok(())
}

/// divan does not interleave, so it gives no ratio. It is a second opinion on the small cases.
macro_rules! small_cases {
    ($($name:ident = $case:path;)*) => {$(
        #[divan::bench]
        fn $name(bencher: divan::Bencher) {
            bencher.bench_local($case());
        }
    )*};
}

small_cases! {
    large_fingerprint = fingerprint::large_command;
    large_raw_hash = fingerprint::raw_hash;
    small_fingerprint = fingerprint::small_command;
    small_json_hash = fingerprint::json_hash;
    unguarded_ours = unguarded::send;
    unguarded_medi_rs = medi::send;
}
