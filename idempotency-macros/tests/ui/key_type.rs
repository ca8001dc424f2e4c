use idempotency::IdempotentRequest;

struct Opaque;

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct NoDisplay {
    #[idempotency(key)]
    id: Opaque,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Tenant {
    #[idempotency(key)]
    id: u8,
    #[idempotency(tenant)]
    shop: Option<Opaque>,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct NeverNone {
    #[idempotency(key(optional))]
    id: String,
}

fn opaque(_: &Function) -> Opaque {
    Opaque
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s", key = opaque)]
struct Function {
    id: u8,
}

fn main() {}
