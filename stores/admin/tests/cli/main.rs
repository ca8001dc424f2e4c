//! Runs the binary as an operator would, and checks what it prints and what a retry then gets.

mod erasing;
mod reading;
mod results;
mod rulings;
mod support;
mod terminal;
mod upkeep;
mod usage;
