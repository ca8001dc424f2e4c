use std::error::Error;
use std::time::Duration;

use idempotency::store::IntoStore;
use idempotency::{Fingerprint, Idempotency, IdempotencyError, Operation, Origin, RecordKey};

pub(crate) fn server_url(name: &str) -> String {
    let variable = format!("IDEMPOTENCY_TEST_{name}_URL");
    std::env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set: see tests/run"))
}

pub(crate) fn unique() -> String {
    format!("test_{:016x}", rand::random::<u64>())
}

pub(crate) fn with(url: &str, parameter: &str, value: &str) -> String {
    format!("{url}{}{parameter}={value}", if url.contains('?') { '&' } else { '?' })
}

pub(crate) fn key(name: &str) -> RecordKey {
    RecordKey::new("test", name).unwrap()
}

pub(crate) fn operation(name: &str) -> Operation<u32> {
    Operation::new(key(name), Fingerprint::of_bytes("body"))
}

/// An engine that a loaded machine will not time out.
pub(crate) fn engine(store: impl IntoStore) -> Idempotency {
    Idempotency::builder(store).store_timeout(Duration::from_secs(60)).build().unwrap()
}

pub(crate) async fn send(engine: &Idempotency, name: &str) -> Result<Origin, IdempotencyError> {
    let reply = engine.run(operation(name), async |_| Ok(7)).await?;
    assert_eq!(reply.value, 7);
    Ok(reply.origin)
}

/// Fails if anything that a program could print of `error` has the tests' wrong password.
#[track_caller]
pub(crate) fn assert_hides_password(error: &(dyn Error + 'static)) {
    for cause in std::iter::successors(Some(error), |&cause| cause.source()) {
        let printed = format!("{cause} {cause:?}");
        assert!(!printed.to_lowercase().contains("hunter2"), "{printed}");
    }
}
