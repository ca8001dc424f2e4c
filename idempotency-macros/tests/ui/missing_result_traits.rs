use idempotency::IdempotentRequest;

struct Receipt;

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", final_errors)]
struct NoFinalError {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", codec = Receipt)]
struct NoCodec {
    #[idempotency(key)]
    id: u8,
}

fn main() {}
