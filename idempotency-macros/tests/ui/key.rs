use idempotency::IdempotentRequest;

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Missing {
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", key(fingerprint))]
struct Twice {
    #[idempotency(key)]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Mixed {
    #[idempotency(key)]
    id: u8,
    #[idempotency(key(optional))]
    line: Option<u8>,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Qualifier {
    #[idempotency(key(maybe))]
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", key)]
struct Bare {
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", key = fingerprint)]
struct Fingerprint {
    id: u8,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", key(fingerprint))]
enum NotAStruct {}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct ManyParts {
    #[idempotency(key)]
    a: u8,
    #[idempotency(key)]
    b: u8,
    #[idempotency(key)]
    c: u8,
    #[idempotency(key)]
    d: u8,
    #[idempotency(key)]
    e: u8,
    #[idempotency(key)]
    f: u8,
    #[idempotency(key)]
    g: u8,
    #[idempotency(key)]
    h: u8,
    #[idempotency(key)]
    i: u8,
    #[idempotency(key)]
    j: u8,
    #[idempotency(key)]
    k: u8,
    #[idempotency(key)]
    l: u8,
    #[idempotency(key)]
    m: u8,
    #[idempotency(key)]
    n: u8,
    #[idempotency(key)]
    o: u8,
    #[idempotency(key)]
    p: u8,
    #[idempotency(key)]
    q: u8,
}

fn main() {}
