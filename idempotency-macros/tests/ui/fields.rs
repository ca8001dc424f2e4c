use idempotency::IdempotentRequest;

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Unknown {
    #[idempotency(key)]
    id: u8,
    #[idempotency(ignore)]
    a: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Repeated {
    #[idempotency(key)]
    id: u8,
    #[idempotency(skip, skip)]
    a: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct SameName {
    #[idempotency(key)]
    id: u8,
    amount: u8,
    #[idempotency(rename = "amount")]
    cents: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct KeyAndTenant {
    #[idempotency(key, tenant)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct KeyAndSkip {
    #[idempotency(key, skip)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct KeyAndWith {
    #[idempotency(key, with = str::trim)]
    id: String,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct WithAndSerde {
    #[idempotency(key)]
    id: u8,
    #[idempotency(with = str::trim, serde)]
    a: String,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct BareRename {
    #[idempotency(key)]
    id: u8,
    #[idempotency(rename = old)]
    a: u8,
}

fn main() {}
