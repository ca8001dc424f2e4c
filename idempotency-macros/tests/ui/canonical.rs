use idempotency::Canonical;

#[derive(Canonical)]
struct NestedKey {
    #[idempotency(key)]
    id: u8,
}

#[derive(Canonical)]
#[canonical(rename_all = "snake_case")]
enum Unknown {}

#[derive(Canonical)]
enum SameName {
    Card,
    #[canonical(rename = "Card")]
    Credit,
}

#[derive(Canonical)]
enum SkippedVariant {
    #[canonical(skip)]
    Card,
}

#[derive(Canonical)]
struct Positional(u8, #[canonical(default)] u8);

#[derive(Canonical)]
union Union {
    a: u8,
}

fn main() {}
