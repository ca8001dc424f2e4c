//! What version 1 makes of bytes that it did not write.

use idempotency::RecordKey;
use idempotency::store::{Settlement, StoredResult};

use crate::fixture::Fixture;
use crate::shop::Shop;

#[test]
fn stored_names_with_an_empty_part_are_not_taken_for_another_record() {
    for names in [["s", "", "k\u{1f}"], ["s", "t\u{1f}", "k"], ["s", "\u{1f}", "k"], ["s", "", ""]]
    {
        assert_eq!(RecordKey::from_stored(names).unwrap_err().code(), "invalid_key", "{names:?}");
    }
}

#[test]
fn nothing_is_assumed_of_what_follows_a_newer_kind_of_result() {
    for (bytes, code) in [
        (&b"\xff"[..], "unsupported_record"),
        (b"\xff\x09", "unsupported_record"),
        (b"\x01", "result_unavailable"),
        (b"\x01\x09", "result_unavailable"),
    ] {
        assert_eq!(StoredResult::from_bytes(bytes).parts().unwrap_err().code(), code, "{bytes:?}");
    }
}

#[tokio::test]
async fn a_response_nested_without_end_does_not_overflow_the_stack() {
    let fixture = Fixture::sqlite().await;
    let key = RecordKey::builder("http").tenant("acme").key("timed-out").build().unwrap();
    let head = b"\x01\x0chttp-msgpack\x82\xa6status\xcc\xc9\xa5later";
    let result =
        StoredResult::from_bytes(&[&head[..], &b"\x81\x00".repeat(5000), b"\x00"].concat());
    let record = fixture.store.get(key.id()).await.unwrap().unwrap();
    let ruling = Settlement::Complete(Some(result));
    assert!(fixture.store.settle(&record, &ruling).await.unwrap().is_applied());
    assert_eq!(Shop::new(&fixture.store).post("timed-out").await.status(), 410);
}
