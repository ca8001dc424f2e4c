//! Bytes and digests from an independent encoder. They are stored format, and never change.

use idempotency::{Canonical, Fingerprint, IdempotentRequest};

use crate::support::hex;

#[test]
fn a_flat_request_matches_its_vector() {
    #[derive(IdempotentRequest)]
    #[idempotency(scope = "charge")]
    struct Charge {
        currency: &'static str,
        #[idempotency(key)]
        id: u8,
        #[idempotency(tenant)]
        merchant: u8,
        amount: u64,
    }

    let charge = Charge { currency: "USD", id: 1, merchant: 2, amount: 9995 };
    assert_eq!(
        base16ct::lower::encode_string(&charge.canonical_bytes().unwrap()),
        "a266616d6f756e7419270b6863757272656e637963555344"
    );
    assert_eq!(
        charge.fingerprint().unwrap().to_string(),
        "41a808d5275e9e694efec96fe14c8db785b84286175e5ef41e74894df5812b91"
    );
}

#[test]
fn a_nested_value_matches_its_vector() {
    #[derive(Canonical)]
    struct Payee {
        name: String,
    }

    #[derive(Canonical)]
    enum Method {
        Wire,
    }

    #[derive(Canonical)]
    struct Transfer {
        to: Payee,
        rate: f64,
        delta: i32,
        items: Vec<u16>,
        method: Method,
        raw: Vec<u8>,
    }

    let transfer = Transfer {
        to: Payee { name: "Åsa".into() },
        rate: 0.25,
        delta: -500,
        items: vec![1, 2],
        method: Method::Wire,
        raw: vec![1, 2],
    };
    assert_eq!(
        hex(&transfer),
        "a662746fa1646e616d6564c3857361637261774201026472617465f934006564656c74613901f365697465\
         6d73820102666d6574686f646457697265"
    );
    assert_eq!(
        Fingerprint::of(&transfer).unwrap().to_string(),
        "54885b9a82e54b092e047871e1720f5e3c63e42bb50345cd0010d07de3dae953"
    );
}
