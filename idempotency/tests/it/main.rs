//! Tests of the mediator and the engine, through the public API.

mod accounting;
mod cancellation;
mod claims;
mod costs;
mod direct;
mod doubt;
mod endings;
mod entities;
mod errors;
mod history;
mod identity;
mod leases;
mod lending;
mod mediator;
mod memory_store;
mod mismatches;
mod nested;
mod observing;
mod one_commit;
mod outages;
mod overload;
mod result_retention;
mod results;
#[cfg(feature = "seal")]
mod sealing;
mod settings;
mod simulation;
mod stalls;
mod steps;
mod support;
#[cfg(feature = "testing")]
mod testing;
mod transactions;
mod undo;
mod versions;
mod waiting;
mod waits;
mod workers;
