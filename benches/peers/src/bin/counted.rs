//! Everything that counts the heap. It is a program of its own, because counting slows every
//! allocation and would favour the side that makes fewer.

use allocation_counter::AllocationInfo;
use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use idempotency::{IdempotentRequest, MemoryStore, Store};
use idempotency_benches::contender::{Contender, Deliveries, ours, ours_in_memory};
use idempotency_benches::growth::{records, resident_bytes, sizes};
use idempotency_benches::measure::Effort;
use idempotency_benches::report::{table, verdict, whole};
use idempotency_benches::{fingerprint, http, server, unguarded};
use idempotency_peers::kit::Kit;
use idempotency_peers::{idempotent, medi};
use idempotency_stores::{PostgresStore, RedisStore};
use tokio::runtime::{Builder, Runtime};

/// Started by benches/run, whose header describes the groups and options.
#[derive(Parser)]
struct Arguments {
    group: Group,
    #[arg(long)]
    quick: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    Allocations,
    Footprint,
    Peaks,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let effort = if arguments.quick { Effort::Quick } else { Effort::Full };
    // The counter sees one thread, so every task must run on this one.
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let _inside = runtime.enter();
    match arguments.group {
        Group::Allocations => allocations(&runtime, effort),
        Group::Footprint => footprint(&runtime, effort),
        Group::Peaks => peaks(&runtime),
    }
}

fn count(runtime: &Runtime, work: impl Future<Output = Result<()>>) -> Result<AllocationInfo> {
    let mut outcome = Ok(());
    let counted = allocation_counter::measure(|| outcome = runtime.block_on(work));
    outcome.map(|()| counted)
}

/// Counts the sends, and not the making of their commands.
fn count_sends(
    runtime: &Runtime,
    contender: &impl Contender,
    deliveries: Deliveries,
    sends: u64,
) -> Result<AllocationInfo> {
    let charges = Vec::from_iter((0..sends).map(|n| deliveries.charge(n)));
    count(runtime, async {
        for charge in charges {
            deliveries.deliver(contender, charge).await?;
        }
        Ok(())
    })
}

struct Allocations<'a> {
    runtime: &'a Runtime,
    rows: Vec<[String; 4]>,
}

impl Allocations<'_> {
    fn add(&mut self, work: String, counted: AllocationInfo, times: u64, target: String) {
        let [count, bytes] = [counted.count_total, counted.bytes_total].map(|n| n as f64);
        let times = times as f64;
        self.rows.push([work, format!("{:.1}", count / times), whole(bytes / times), target]);
    }

    fn call(&mut self, work: &str, call: impl Fn(), must_be_none: bool) {
        let counted = allocation_counter::measure(call);
        let target = must_be_none.then(|| format!("none, {}", verdict(counted.count_total == 0)));
        self.add(work.to_owned(), counted, 1, target.unwrap_or_default());
    }

    fn sends<C: Contender>(&mut self, name: &str, contender: C, sends: u64) -> Result<()> {
        count_sends(self.runtime, &contender, Deliveries::fresh(), 10)?;
        let fresh = Deliveries::fresh();
        let modes = [("fresh", fresh), ("replay", fresh.again(sends))];
        for (mode, deliveries) in modes.into_iter().take(if C::IS_GUARDED { 2 } else { 1 }) {
            let counted = count_sends(self.runtime, &contender, deliveries, sends)?;
            self.add(format!("{name}, {mode}"), counted, sends, String::new());
        }
        Ok(())
    }
}

fn allocations(runtime: &Runtime, effort: Effort) -> Result<()> {
    let mut counts = Allocations { runtime, rows: Vec::new() };
    counts.call("Fingerprint, 1 KiB command", fingerprint::large_command(), true);
    counts.call("Fingerprint, four small fields", fingerprint::small_command(), true);
    counts.call("Unguarded send", unguarded::send(), true);
    counts.call("Unguarded send, `medi-rs`", medi::send(), false);
    let many = effort.pick(20_000, 2_000);
    counts.sends("Memory", ours_in_memory(), many)?;
    counts.sends("Memory, `idempotent`", idempotent::in_memory(), many)?;
    counts.sends("Memory, `idempotency-kit`", Kit::default(), many)?;
    counts.sends("HTTP, no layer", http::bare(), many)?;
    counts.sends("HTTP", http::ours(), many)?;
    counts.sends("HTTP, `idempotent`", idempotent::layer(), many)?;

    let (sends, redis) = (effort.pick(500, 100), server("redis")?);
    let postgres = runtime.block_on(PostgresStore::connect(&server("postgres")?))?;
    counts.sends("PostgreSQL", ours(postgres), sends)?;
    counts.sends("Redis", ours(runtime.block_on(RedisStore::connect(&redis))?), sends)?;
    counts.sends("Redis, `idempotent`", runtime.block_on(idempotent::on_redis(&redis))?, sends)?;
    table("Allocations for each call", ["Work", "Allocations", "Bytes", "Target"], counts.rows);
    Ok(())
}

/// The target is judged on resident memory, which includes what the allocator adds to each block.
fn footprint(runtime: &Runtime, effort: Effort) -> Result<()> {
    let (store, fresh) = (MemoryStore::new(), Deliveries::fresh());
    let (mediator, at_start) = (ours(store.clone()), resident_bytes()?);
    let (mut rows, mut heap) = (Vec::new(), 0);
    for records in records::counts(effort) {
        let fill = async {
            for n in store.len() as u64..records {
                fresh.deliver(&mediator, fresh.charge(n)).await?;
            }
            Ok(())
        };
        heap += count(runtime, fill)?.bytes_current;
        let resident = resident_bytes()? - at_start;

        let key = fresh.charge(records / 2).record_key()?.context("a charge has a key")?;
        let record = runtime.block_on(store.get(key.id()))?.context("the charge is stored")?;
        let result = record.entry.result.context("the charge has a result")?;
        let content = (key.to_stored().concat().len() + result.as_bytes().len()) as f64;
        let records = records as f64;
        let [heap, resident] = [heap as f64, resident].map(|bytes| bytes / records - content);
        let result = format!("at most 300, {}", verdict(resident <= 300.0));
        rows.push([whole(records), whole(content), whole(heap), whole(resident), result]);
    }
    let columns = ["Records", "Key and result", "More, allocated", "More, resident", "Target"];
    table("Bytes a record in the memory store", columns, rows);
    Ok(())
}

fn peaks(runtime: &Runtime) -> Result<()> {
    let rows =
        [peak(runtime, "Command", sizes::command)?, peak(runtime, "JSON body", sizes::body)?];
    let columns = ["Work", "100 KiB", "1 MiB", "Ratio for each KiB", "Target"];
    table("Most bytes allocated at once, beyond the request itself", columns, rows);
    Ok(())
}

fn peak<C: Contender>(runtime: &Runtime, work: &str, make: fn(u16) -> C) -> Result<[String; 5]> {
    let [small, large] = sizes::KIB.map(|kib| {
        let counted = count_sends(runtime, &make(kib), Deliveries::fresh(), 1)?;
        anyhow::Ok((counted.bytes_max as f64, f64::from(kib)))
    });
    let ((small, small_kib), (large, large_kib)) = (small?, large?);
    let (ratio, most) = ((large / large_kib) / (small / small_kib), sizes::IN_PROPORTION);
    let result = format!("at most {most}×, {}", verdict(ratio <= most));
    Ok([work.to_owned(), whole(small), whole(large), format!("{ratio:.2}×"), result])
}
