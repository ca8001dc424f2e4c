use idempotency::{Context, Handler, IdempotentRequest, Mediator};

struct PaymentError;

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", error = PaymentError)]
struct Charge {
    #[idempotency(key)]
    id: u8,
}

struct Payments;

impl Handler<Charge> for Payments {
    async fn handle(&self, _: Charge, _: &mut Context) -> Result<(), PaymentError> {
        Ok(())
    }
}

async fn charge(mediator: Mediator<Payments>) -> Result<(), PaymentError> {
    mediator.send(Charge { id: 1 }).await
}

fn main() {}
