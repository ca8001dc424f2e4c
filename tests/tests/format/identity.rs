//! Record ids and downstream keys. If one of these moves, a retry charges twice.

use idempotency::{
    Context, Fingerprint, Idempotency, IdempotencyError, IdempotentRequest, MemoryStore, Operation,
    RecordKey,
};
use uuid::Uuid;

use crate::golden::Golden;

/// Its parts go by the bytes of their names: not as declared, and not by length as fields do.
#[derive(IdempotentRequest)]
#[idempotency(scope = "payments.charge")]
struct ManyParts {
    #[idempotency(key)]
    order: &'static str,
    #[idempotency(tenant)]
    shop: Uuid,
    #[idempotency(key)]
    instalment: i8,
    #[idempotency(key, rename = "kind")]
    variety: char,
    #[idempotency(tenant)]
    region: &'static str,
    cents: u64,
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "payments.charge", key(fingerprint))]
struct ByContent {
    #[idempotency(tenant)]
    merchant: &'static str,
    cents: u64,
}

async fn check(golden: &mut Golden, name: &str, key: RecordKey, fingerprint: Fingerprint) {
    let id = *key.id();
    let derive = async |cx: Context| {
        let keys = ["capture", "", "återbetalning"].map(|name| cx.downstream_key(name).to_string());
        Ok::<_, IdempotencyError>(keys)
    };
    let engine = Idempotency::new(MemoryStore::new());
    let keys = engine.run(Operation::new(key, fingerprint), derive).await.unwrap().value;
    let [a, b, c] = keys.map(|key| base16ct::lower::decode_vec(key).unwrap());
    golden.line(name, &[id.as_bytes(), &a, &b, &c]);
}

#[tokio::test]
async fn record_ids_and_downstream_keys_stay_as_they_are() {
    let mut golden = Golden::new(include_str!("golden/identity.txt"));

    let by_content = ByContent { merchant: "acme", cents: 9995 };
    let shop = Uuid::from_u128(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff);
    let many_parts = ManyParts {
        order: "order-1",
        shop,
        instalment: -7,
        variety: 'z',
        region: "eu",
        cents: 9995,
    };
    let charge = || RecordKey::builder("payments.charge").key("order-1");
    let exact_text = RecordKey::builder("betalningar.köp").tenant("Åsa").key(" e\u{301} 💳 ");
    for (name, key) in [
        ("plain", charge().build().unwrap()),
        ("tenant", charge().tenant("acme").build().unwrap()),
        ("exact_text", exact_text.build().unwrap()),
        ("many_parts", many_parts.record_key().unwrap().unwrap()),
        ("fingerprint_key", by_content.record_key().unwrap().unwrap()),
    ] {
        check(&mut golden, name, key, many_parts.fingerprint().unwrap()).await;
    }
    golden.end();
}
