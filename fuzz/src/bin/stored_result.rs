//! The input is the result of a completed record. Whatever it holds, the handler must not run.

#![no_main]

use std::collections::BTreeMap;

use idempotency::store::StoredResult;
use idempotency::{Codec, Fingerprint, IdempotencyError, MessagePack, Operation, RecordKey};
use idempotency_fuzz::{block_on, completed, is_newer};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Output {
    Nothing,
    Paid { id: String, cents: u128, note: Option<char> },
    Batch(Vec<Output>),
    Totals(BTreeMap<i8, (bool, i64)>),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let result = StoredResult::from_bytes(bytes);
    if let Ok(parts) = result.parts() {
        assert_eq!(StoredResult::new(parts.kind, parts.codec, parts.body).as_ref(), Some(&result));
    }

    match block_on(replay(bytes)) {
        Ok(output) => {
            assert_eq!(bytes[0], 1, "only an output replays as a success");
            let mut again = b"\x01\x07msgpack".to_vec();
            let mut body = Vec::new();
            MessagePack::encode(&output, &mut body).unwrap();
            again.extend(body);
            assert_eq!(block_on(replay(&again)).ok(), Some(output));
        }
        Err(error) if is_newer(bytes) => assert_eq!(error.code(), "unsupported_record"),
        Err(error) => assert_eq!(error.code(), "result_unavailable"),
    }
});

async fn replay(result: &[u8]) -> Result<Output, IdempotencyError> {
    let (key, fingerprint) = (RecordKey::new("fuzz", "k")?, Fingerprint::of_bytes(""));
    let engine = completed(key.clone(), fingerprint, result).await;
    let operation: Operation<Output> = Operation::new(key, fingerprint);
    Ok(engine.run(operation, async |_| panic!("the handler ran")).await?.value)
}
