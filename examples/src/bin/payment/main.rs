//! A provider takes the money and then times out. Start reading at `payments.rs`.

mod payments;
mod provider;

use anyhow::{Context, Result, ensure};
use idempotency::store::{ResultKind, Settlement, StoredResult};
use idempotency::{Idempotency, IdempotentRequest, Mediator, MemoryStore, Store};

use self::payments::{Charge, PayOut, PaymentError, Payments};

#[tokio::main]
async fn main() -> Result<()> {
    let (provider, books) = provider::start().await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let store = MemoryStore::new();
    let payments = Mediator::new(Payments { client, provider }, Idempotency::new(store.clone()));

    println!("A charge, with a downstream key:");
    for _ in 0..3 {
        show(payments.send(Charge { order: 17, cents: 995 }).await);
    }
    println!("  charges at the provider: {:?}", books.lock().await.charges);

    println!("A payout, with `on_abandoned = refuse`:");
    let payout = PayOut { invoice: 4, cents: 25_000 };
    for _ in 0..2 {
        show(payments.send(payout.clone()).await);
    }
    println!("  an operator finds the payout at the provider, and settles the key");
    settle(&store, &payout, "payout-1").await?;
    show(payments.send(payout).await);
    println!("  payouts at the provider: {:?}", books.lock().await.payouts);
    Ok(())
}

fn show(result: Result<String, PaymentError>) {
    match result {
        Ok(id) => println!("  paid: {id}"),
        Err(error) => println!("  failed: {error}"),
    }
}

/// Records that the payout happened. Had it not, `Settlement::Release` would let a retry run.
async fn settle(store: &impl Store, payout: &PayOut, id: &str) -> Result<()> {
    let key = payout.record_key()?.context("the payout has no key")?;
    let seen = store.get(key.id()).await?.context("the payout has no record")?;
    let result = StoredResult::new(ResultKind::Output, "json", &serde_json::to_vec(id)?);
    let settled = store.settle(&seen, &Settlement::Complete(result)).await?;
    ensure!(settled.is_applied(), "the record changed while the operator was looking");
    Ok(())
}
