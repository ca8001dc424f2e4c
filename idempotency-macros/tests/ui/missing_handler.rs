use idempotency::{Context, Handler, IdempotencyError, IdempotentRequest, Mediator};

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Charge {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "t")]
struct Refund {
    #[idempotency(key)]
    id: u8,
}

struct Payments;

impl Handler<Charge> for Payments {
    async fn handle(&self, _: Charge, _: &mut Context) -> Result<(), IdempotencyError> {
        Ok(())
    }
}

async fn refund(mediator: Mediator<Payments>) -> Result<(), IdempotencyError> {
    mediator.send(Refund { id: 1 }).await
}

fn main() {}
