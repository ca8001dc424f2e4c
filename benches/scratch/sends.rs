//! Prints the nanoseconds that 20,000 guarded sends take on the memory store, `fresh` or as a
//! `replay`. `src/scratch.rs` builds it beside a copy of `src/charge.rs`.

#[allow(dead_code, reason = "the rest is for the other sides")]
mod charge;

use std::time::Instant;

use charge::{Charge, Payments};
use idempotency::{Idempotency, Mediator, MemoryStore};

async fn nanoseconds(mediator: &Mediator<Payments>, delivery: u64) -> u128 {
    let charges = Vec::from_iter((0..20_000).map(|index| Charge::new(1, index, delivery)));
    let started = Instant::now();
    for charge in charges {
        assert_eq!(mediator.send(charge).await.unwrap().delivery, 1);
    }
    started.elapsed().as_nanos()
}

fn main() {
    let is_replay = std::env::args().any(|argument| argument == "replay");
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let mut times = Vec::new();
        for _ in 0..5 {
            let mediator = Mediator::new(Payments, Idempotency::new(MemoryStore::new()));
            let fresh = nanoseconds(&mediator, 1).await;
            times.push(if is_replay { nanoseconds(&mediator, 2).await } else { fresh });
        }
        times.sort_unstable();
        println!("{}", times[2]);
    });
}
