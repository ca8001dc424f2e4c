//! A hundred copies of a request arrive at once, and one runs.

use std::time::Duration;

use futures_util::future::join_all;
use idempotency::{
    Context, Handler, Idempotency, IdempotencyError, IdempotentRequest, Mediator, MemoryStore,
};

#[derive(IdempotentRequest)]
#[idempotency(scope = "seats.book", output = String)]
struct BookSeat {
    #[idempotency(key)]
    booking: u64,
}

struct Theatre;

impl Handler<BookSeat> for Theatre {
    async fn handle(&self, _: BookSeat, _: &mut Context) -> Result<String, IdempotencyError> {
        println!("  booking a seat");
        tokio::time::sleep(Duration::from_millis(200)).await;
        Ok("14C".to_owned())
    }
}

pub(crate) async fn run() -> anyhow::Result<()> {
    println!("By default, a duplicate is told to come back:");
    race(Idempotency::new(MemoryStore::new())).await;

    println!("With `wait`, it gets the original's result:");
    race(Idempotency::builder(MemoryStore::new()).wait(Duration::from_secs(30)).build()?).await;
    Ok(())
}

async fn race(guard: Idempotency) {
    let theatre = Mediator::new(Theatre, guard);
    let results = join_all((0..100).map(|_| theatre.send(BookSeat { booking: 7 }))).await;

    let (mut seated, mut in_progress) = (0, 0);
    for result in results {
        match result {
            Ok(_) => seated += 1,
            Err(IdempotencyError::InProgress { .. }) => in_progress += 1,
            Err(error) => println!("  {error}"),
        }
    }
    println!("  {seated} got the seat, {in_progress} found it in progress");
}
