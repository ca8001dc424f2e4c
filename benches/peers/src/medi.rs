//! The crate `medi-rs`, with three decorators that do nothing.

use std::convert::Infallible;
use std::hint::black_box;

use idempotency_benches::unguarded::expect_double;
use medi_rs::{DecoratorNext, MediCommand, medi_handler, medi_module, mediator};

#[derive(MediCommand)]
#[medi_command(return_type = u64)]
struct Double(u64);

#[medi_handler]
async fn double(command: Double) -> Result<u64, Infallible> {
    Ok(2 * command.0)
}

async fn pass<C: Send, N: DecoratorNext<C>>(command: C, next: N) -> Result<N::Response, N::Error> {
    next.call(command).await
}

medi_module! {
    manifest arithmetic;
    commands { Double => double; }
}

mediator! {
    struct Medi {
        event_queue_capacity: 1;
        event_workers: 1;
        modules: [arithmetic];
        decorators: [pass, pass, pass];
    }
}

/// Sends the request.
pub fn send() -> impl Fn() {
    let mediator = Medi::builder().build();
    move || expect_double(|n| black_box(&mediator).send(Double(n)))
}
