//! Commands that wait for a signal or a time.

mod children;
mod joins;
#[cfg(feature = "testing")]
mod kit;
mod resting;
mod signals;
mod simulation;
pub(crate) mod support;
