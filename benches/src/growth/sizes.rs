//! A command and an HTTP body of 1 MiB, against those of 100 KiB.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use axum::body::{Body, Bytes};
use idempotency::{
    Canonical, Context, Handler, Idempotency, IdempotencyError, IdempotentRequest, Mediator,
    MemoryStore,
};
use serde::Serialize;

use crate::charge::{Charge, Receipt};
use crate::contender::{Contender, Deliveries};
use crate::http::{self, Api};
use crate::measure::{Bench, Side, Until, drive, runtime};
use crate::report::{self, Sample, Target};

/// The smaller and the larger size, in KiB.
pub const KIB: [u16; 2] = [100, 1024];

/// The most that a KiB of the larger may cost, as a multiple of what one of the smaller does.
pub const IN_PROPORTION: f64 = 1.25;

/// With its comma, 64 bytes of JSON, and about as much CBOR. The members are not in sorted order.
#[derive(Canonical, Serialize)]
struct Line {
    sku: String,
    cents: u32,
}

fn lines(kib: u16) -> Vec<Line> {
    let line = |n: u32| Line { sku: format!("{n:040}"), cents: 1000 + n % 9000 };
    // One line short, to leave room for the brackets under the layer's limit.
    (1..u32::from(kib) * 16).map(line).collect()
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "payments.invoice", output = Receipt)]
struct Invoice {
    #[idempotency(key)]
    key: String,
    #[idempotency(skip)]
    receipt: Receipt,
    lines: Arc<Vec<Line>>,
}

struct Invoices;

impl Handler<Invoice> for Invoices {
    async fn handle(&self, invoice: Invoice, _: &mut Context) -> Result<Receipt, IdempotencyError> {
        Ok(invoice.receipt)
    }
}

struct LargeCommand(Mediator<Invoices>, Arc<Vec<Line>>);

/// Sends a command with this many KiB of line items, on the memory store.
pub fn command(kib: u16) -> impl Contender {
    LargeCommand(Mediator::new(Invoices, Idempotency::new(MemoryStore::new())), lines(kib).into())
}

impl Contender for LargeCommand {
    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        let (receipt, lines) = (Receipt::new(charge.cents, charge.delivery), Arc::clone(&self.1));
        Ok(self.0.send(Invoice { key: charge.key, receipt, lines }).await?)
    }
}

struct LargeBody(Api<true>, Bytes);

/// Posts the same items as JSON, in frames of 16 KiB.
pub fn body(kib: u16) -> impl Contender {
    LargeBody(http::ours(), serde_json::to_vec(&lines(kib)).expect("it is JSON").into())
}

impl Contender for LargeBody {
    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        let frames = self.1.chunks(16 << 10).map(|frame| Ok(self.1.slice_ref(frame)));
        let frames = futures_util::stream::iter(frames.collect::<Vec<Result<_, Infallible>>>());
        self.0.post(charge, Body::from_stream(frames)).await
    }
}

/// Prints the times.
pub fn report(bench: &mut Bench) -> Result<()> {
    compare(bench, "Command of 1 MiB", command)?;
    compare(bench, "JSON body of 1 MiB", body)?;
    report::comparisons("Time for each KiB", &bench.rows);
    Ok(())
}

fn compare<C: Contender>(bench: &mut Bench, work: &str, make: fn(u16) -> C) -> Result<()> {
    let [small, large] = KIB.map(|kib| {
        let contender = Arc::new(make(kib));
        Side::new(15, move |effort| {
            let sends = effort.pick(10_240, 1024) / u64::from(kib);
            let fresh = Deliveries::fresh();
            let sample = runtime().block_on(drive(&contender, 1, fresh, Until::Sent(sends)))?;
            runtime().block_on(fresh.check_recorded(&*contender, sends))?;
            Ok(Sample { seconds: sample.seconds / f64::from(kib), latency: None, ..sample })
        })
    });
    bench.compare(work, large, vec![("100 KiB", small, Target::Time(IN_PROPORTION))])
}
