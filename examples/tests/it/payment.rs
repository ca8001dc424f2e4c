use std::process::Command;

use crate::output_of;

#[test]
fn a_provider_that_times_out_moves_the_money_once() {
    let expected = "\
A charge, with a downstream key:
  attempt 1 calls the provider, recovering: false
  failed: the provider gave no answer
  attempt 2 calls the provider, recovering: true
  paid: charge-1
  paid: charge-1
  charges at the provider: [995]
A payout, with `on_abandoned = refuse`:
  attempt 1 calls the provider
  failed: the provider gave no answer
  failed: an attempt with this idempotency key ended with an unknown outcome
  an operator finds the payout at the provider, and settles the key
  paid: payout-1
  payouts at the provider: [25000]
";
    assert_eq!(output_of(&mut Command::new(env!("CARGO_BIN_EXE_payment"))), expected);
}
