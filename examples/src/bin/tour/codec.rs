//! A result is stored in a format of your own.

use anyhow::Context as _;
use idempotency::{
    BoxError, Codec, Context, Handler, Idempotency, IdempotencyError, IdempotentRequest, Mediator,
    MemoryStore, Store,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, IdempotentRequest)]
#[idempotency(scope = "seats.assign", output = Seat, codec = SeatAsText)]
struct AssignSeat {
    #[idempotency(key)]
    ticket: u64,
}

/// Serde is still needed, to replay what was stored before the request had this codec.
#[derive(Debug, Serialize, Deserialize)]
struct Seat {
    row: u8,
    letter: char,
}

struct SeatAsText;

impl Codec<Seat> for SeatAsText {
    // Each record keeps this name, so that no other codec will misread it.
    const NAME: &'static str = "seat-v1";

    fn encode(seat: &Seat, out: &mut Vec<u8>) -> Result<(), BoxError> {
        out.extend(format!("{}/{}", seat.row, seat.letter).bytes());
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Seat, BoxError> {
        let (row, letter) = str::from_utf8(bytes)?.split_once('/').ok_or("no slash")?;
        Ok(Seat { row: row.parse()?, letter: letter.parse()? })
    }
}

struct Airline;

impl Handler<AssignSeat> for Airline {
    async fn handle(&self, _: AssignSeat, _: &mut Context) -> Result<Seat, IdempotencyError> {
        println!("assigning a seat");
        Ok(Seat { row: 14, letter: 'C' })
    }
}

pub(crate) async fn run() -> anyhow::Result<()> {
    let store = MemoryStore::new();
    let airline = Mediator::new(Airline, Idempotency::new(store.clone()));
    let request = AssignSeat { ticket: 7 };
    println!("first: {:?}", airline.send(request.clone()).await?);

    let key = request.record_key()?.context("the request has no key")?;
    let result = store.get(key.id()).await?.and_then(|record| record.entry.result);
    let result = result.context("no result was stored")?;
    let stored = result.parts()?;
    println!("stored by {}: {}", stored.codec, stored.body.escape_ascii());

    println!("retry: {:?}", airline.send(request).await?);
    Ok(())
}
