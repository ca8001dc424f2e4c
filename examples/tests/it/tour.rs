use std::process::Command;

use crate::output_of;

#[test]
fn the_quick_start_charges_once() {
    let expected = "\
charging the card
receipt for 995 cents
receipt for 995 cents
refused: this idempotency key was already used for a different request
";
    assert_eq!(output_of(&mut Command::new(env!("CARGO_BIN_EXE_quick-start"))), expected);
}
