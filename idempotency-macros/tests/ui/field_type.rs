use idempotency::{Canonical, IdempotentRequest};

struct Opaque;

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Plain {
    #[idempotency(key)]
    id: u8,
    amount: Opaque,
}

#[derive(Canonical)]
struct Newtype(Vec<Opaque>);

fn opaque(_: &u8) -> Opaque {
    Opaque
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct With {
    #[idempotency(key)]
    id: u8,
    #[idempotency(with = opaque)]
    amount: u8,
}

#[derive(Canonical)]
enum Variant {
    Pair(u8, Option<Opaque>),
}

fn main() {}
