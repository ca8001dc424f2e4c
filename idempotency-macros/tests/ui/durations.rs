use idempotency::IdempotentRequest;

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", lease = "45")]
struct NoUnit {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", lease = 45)]
struct Number {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", wait = "-1s")]
struct Negative {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", retention = "0s")]
struct Zero {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", retention = "101years")]
struct TooLong {
    #[idempotency(key)]
    id: u8,
}

fn main() {}
