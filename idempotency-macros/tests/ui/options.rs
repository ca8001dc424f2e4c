use idempotency::{IdempotentRequest, Request};

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", ttl = "1h")]
struct Unknown {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", lease = "1s", lease = "2s")]
struct Repeated {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", final_errors = true)]
struct Flag {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", on_abandoned = ignore)]
struct Abandoned {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", max_result_size = "1MB")]
struct Size {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", max_result_size = 0)]
struct ZeroSize {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", bound = "T: Canonical")]
struct Bound {
    #[idempotency(key)]
    id: u8,
}

#[derive(Request)]
#[request(scope = "s")]
struct PlainWithScope;

#[derive(Request)]
#[request(result = u8)]
struct PlainUnknown;

fn main() {}
