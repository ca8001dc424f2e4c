//! A charge that is sent twice and made once.

use idempotency::{
    Context, Handler, Idempotency, IdempotencyError, IdempotentRequest, Mediator, MemoryStore,
};

#[derive(IdempotentRequest)]
#[idempotency(scope = "payments.charge", output = String)]
struct Charge {
    #[idempotency(key)]
    request_id: &'static str,
    cents: u64,
}

struct Payments;

impl Handler<Charge> for Payments {
    async fn handle(&self, charge: Charge, _: &mut Context) -> Result<String, IdempotencyError> {
        println!("charging the card");
        Ok(format!("receipt for {} cents", charge.cents))
    }
}

#[tokio::main]
async fn main() {
    let payments = Mediator::new(Payments, Idempotency::new(MemoryStore::new()));

    // A request, its retry, and a different request under the same key.
    for cents in [995, 995, 5000] {
        match payments.send(Charge { request_id: "order-17", cents }).await {
            Ok(receipt) => println!("{receipt}"),
            Err(error) => println!("refused: {error}"),
        }
    }
}
