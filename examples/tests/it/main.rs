//! Runs each example as its reader would, and checks what it prints.

mod ledger;
#[cfg(feature = "nats")]
mod on_nats;
#[cfg(feature = "provider")]
mod payment;
#[cfg(unix)]
mod payments_api;
mod tour;

use std::process::Command;

/// What a program prints, which must succeed.
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}
