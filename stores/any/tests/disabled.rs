//! A build that lacks a store, which is what a plain `cargo test` makes.
#![cfg(not(feature = "oracle"))]

#[tokio::test]
async fn a_disabled_store_names_its_feature_and_not_the_password() {
    let error =
        idempotency_stores::connect("oracle://user:hunter2@127.0.0.1/db").await.unwrap_err();
    assert!(!error.is_transient());
    assert_eq!(
        error.to_string(),
        "this program was built without that store; turn on the feature `oracle` of `idempotency-stores`"
    );
}
