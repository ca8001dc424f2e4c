//! Which record a derived request names.

use idempotency::{IdempotencyError, IdempotentRequest, RecordKey};

use crate::support::{content, parts};

fn invalid(request: &impl IdempotentRequest) -> String {
    match request.record_key() {
        Err(IdempotencyError::InvalidKey { reason, .. }) => reason.into_owned(),
        other => panic!("expected InvalidKey, got {other:?}"),
    }
}

#[test]
fn parts_are_ordered_by_name_and_rename_keeps_the_old_order() {
    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s")]
    struct Post {
        #[idempotency(key)]
        z: u8,
        #[idempotency(tenant)]
        region: &'static str,
        #[idempotency(key)]
        long_name: u8,
        #[idempotency(key, rename = "a")]
        zz: u8,
        #[idempotency(tenant)]
        r#box: char,
    }

    let post = Post { z: 3, region: "eu", long_name: 2, zz: 1, r#box: 'x' };
    let by_hand = RecordKey::builder("s").tenant('x').tenant("eu").key(1).key(2).key(3).build();
    assert_eq!(post.record_key().unwrap(), Some(by_hand.unwrap()));
    assert_eq!(content(&post), "{}");
}

#[test]
fn a_missing_key_or_tenant_is_invalid_however_its_type_is_spelled() {
    type MaybeId = Option<u32>;

    macro_rules! request {
        ($name:ident, $scope:expr, $key:ident: $key_type:ty, $(#[$meta:meta])* $tenant:ident) => {
            #[derive(IdempotentRequest)]
            #[idempotency(scope = $scope)]
            struct $name {
                #[idempotency(key)]
                $key: $key_type,
                $(#[$meta])*
                $tenant: MaybeId,
            }
        };
    }
    request!(Post, "s", id: Option<String>, #[idempotency(tenant)] shop);

    assert_eq!(parts(&Post { id: Some("k".into()), shop: Some(7) }), "7:k");
    assert_eq!(invalid(&Post { id: None, shop: Some(7) }), "the key part `id` is missing");
    let no_tenant = Post { id: Some("k".into()), shop: None };
    assert_eq!(invalid(&no_tenant), "the tenant part `shop` is missing");
}

#[derive(IdempotentRequest)]
#[idempotency(scope = "s")]
struct Optional {
    #[idempotency(tenant)]
    shop: Option<u8>,
    #[idempotency(key(optional))]
    batch: Option<&'static str>,
    #[idempotency(key(optional))]
    line: Option<u8>,
}

#[test]
fn a_request_without_its_optional_key_is_unguarded_and_needs_no_tenant() {
    for shop in [Some(1), None] {
        assert_eq!(Optional { shop, batch: None, line: None }.record_key().unwrap(), None);
    }
}

#[test]
fn the_mediator_is_told_which_requests_may_have_no_key() {
    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s", key(optional) = Self::id)]
    struct Computed(Option<u8>);

    impl Computed {
        fn id(&self) -> Option<u8> {
            self.0
        }
    }

    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s")]
    struct Required(#[idempotency(key)] Option<u8>);

    let optional =
        [Optional::KEY_IS_OPTIONAL, Computed::KEY_IS_OPTIONAL, Required::KEY_IS_OPTIONAL];
    assert_eq!(optional, [true, true, false]);
}

#[test]
fn half_of_an_optional_key_is_invalid_rather_than_unguarded() {
    let shop = Some(1);
    assert_eq!(parts(&Optional { shop, batch: Some("b"), line: Some(2) }), "1:b/2");
    assert!(invalid(&Optional { shop, batch: Some("b"), line: None }).contains("`line`"));
    assert!(invalid(&Optional { shop, batch: None, line: Some(2) }).contains("`batch`"));
}

#[test]
fn an_optional_key_that_is_present_obeys_every_rule() {
    let line = Some(2);
    assert!(invalid(&Optional { shop: Some(1), batch: Some(" "), line }).contains("blank"));
    assert!(invalid(&Optional { shop: None, batch: Some("b"), line }).contains("`shop`"));
}

#[test]
fn a_key_function_may_borrow_and_leaves_the_fields_in_the_fingerprint() {
    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s", key = Self::reference)]
    struct Post {
        #[idempotency(tenant)]
        shop: u8,
        memo: String,
    }

    impl Post {
        fn reference(&self) -> &str {
            self.memo.trim()
        }
    }

    let post = Post { shop: 1, memo: " k ".into() };
    assert_eq!(parts(&post), "1:k");
    assert_eq!(content(&post), r#"{"memo": " k "}"#);
}

#[test]
fn a_key_function_can_fail_or_opt_out_only_as_its_attribute_allows() {
    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s", key = required)]
    struct Required(u8);

    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s", key(optional) = checked)]
    struct Checked(u8);

    fn required(request: &Required) -> Option<u8> {
        request.0.checked_sub(1)
    }

    fn checked(request: &Checked) -> Result<Option<String>, IdempotencyError> {
        match request.0 {
            0 => Ok(None),
            1 => Err(IdempotencyError::invalid_key("one is reserved")),
            n => Ok(Some(format!("n{n}"))),
        }
    }

    assert_eq!(parts(&Required(5)), ":4");
    assert_eq!(invalid(&Required(0)), "the request has no key");
    assert_eq!(Checked(0).record_key().unwrap(), None);
    assert_eq!(invalid(&Checked(1)), "one is reserved");
    assert_eq!(parts(&Checked(2)), ":n2");
}

#[test]
fn a_fingerprint_can_be_the_key_within_a_tenant() {
    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s", key(fingerprint))]
    struct Event {
        #[idempotency(tenant)]
        shop: u8,
        amount: u16,
        currency: &'static str,
    }

    assert_eq!(
        parts(&Event { shop: 1, amount: 9995, currency: "USD" }),
        "1:41a808d5275e9e694efec96fe14c8db785b84286175e5ef41e74894df5812b91"
    );
}

#[test]
fn a_constant_scope_is_checked_when_the_key_is_made() {
    const BLANK: &str = " ";

    #[derive(IdempotentRequest)]
    #[idempotency(scope = BLANK)]
    struct Post(#[idempotency(key)] u8);

    assert_eq!(invalid(&Post(1)), "the scope is empty or blank");
}
