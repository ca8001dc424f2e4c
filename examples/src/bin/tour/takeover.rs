//! A worker stalls past its lease, another takes over, and the first can no longer record a result.

use std::time::Duration;

use anyhow::bail;
use idempotency::{Claimed, Context, Fingerprint, Idempotency, MemoryStore, Operation, RecordKey};

pub(crate) async fn run() -> anyhow::Result<()> {
    let store = MemoryStore::new();
    let engine = Idempotency::builder(store.clone()).lease(Duration::from_secs(30)).build()?;
    let key = RecordKey::new("reports.render", "march")?;
    let report = Operation::<String>::new(key, Fingerprint::of("all accounts")?);

    // A lease that is claimed by hand is not renewed, like that of a process that has frozen.
    let Claimed::Acquired(stalled) = engine.claim(report.clone()).await? else {
        bail!("the store is new, so the key should be free");
    };
    println!("A: attempt {}, and stalls", stalled.context().attempt());

    let render = async |cx: Context| {
        println!("B: attempt {}, recovering: {}", cx.attempt(), cx.is_recovering());
        Ok("the report by B".to_owned())
    };
    if let Err(error) = engine.run(report.clone(), render).await {
        println!("B: {error}");
    }

    println!("31 seconds pass");
    store.advance_clock(Duration::from_secs(31));
    engine.run(report.clone(), render).await?;

    if let Err(error) = stalled.complete(&"the report by A".to_owned()).await {
        println!("A: {error}");
    }
    println!("a retry gets {}", engine.run(report, render).await?.value);
    Ok(())
}
