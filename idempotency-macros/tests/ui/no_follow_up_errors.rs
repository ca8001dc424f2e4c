use idempotency::{Canonical, Context, Handler, IdempotencyError, IdempotentRequest, Mediator};

#[derive(Canonical)]
struct Money {
    #[canonical(skp)]
    cents: u64,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", lease = "soon", output = Result<u8, bool>)]
struct Charge {
    #[idempotency(key)]
    id: u8,
    amount: Money,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "t")]
struct Refund {
    #[idempotency(key)]
    id: u8,
    amount: Money,
}

struct Payments;

impl Handler<Charge> for Payments {
    async fn handle(&self, _: Charge, _: &mut Context) -> Result<Result<u8, bool>, IdempotencyError> {
        Ok(Ok(1))
    }
}

async fn charge(mediator: Mediator<Payments>, charge: Charge) -> bool {
    charge.fingerprint().is_ok() && mediator.send(charge).await.is_ok()
}

fn main() {}
