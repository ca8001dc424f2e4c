use idempotency::IdempotentRequest;

#[derive(IdempotentRequest)]
struct Missing {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = " ")]
struct Blank {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "a\nb")]
struct Control {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = 1)]
struct Number {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope)]
struct NoValue {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\
xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\
xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\
xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx")]
struct Long {
    #[idempotency(key)]
    id: u8,
}

fn main() {}
