//! What makes two requests the same. It is stored format, specified in `docs/http.md`.

use std::borrow::Cow;

use bytes::Bytes;
use http::Uri;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use sha2::{Digest, Sha256};

use super::json;
use super::rules::Rules;
use crate::Fingerprint;

pub(super) fn fingerprint(
    request: &Parts,
    subject: Option<&str>,
    body: &Bytes,
    rules: &Rules,
) -> Fingerprint {
    let (uri, media_type) = (whole_uri(request), media_type(request));
    let mut hash = Sha256::new();
    // None of these can hold a line feed. A subject can, so its length goes first.
    for line in [request.method.as_str(), uri.path(), uri.query().unwrap_or_default()] {
        hash.update(line);
        hash.update("\n");
    }
    hash.update(&media_type);
    hash.update("\n");
    if let Some(subject) = subject {
        hash.update(format!("{}:{subject}", subject.len()));
    }

    if let Some(own) = rules.fingerprint_body.as_ref().and_then(|hook| hook(request, body)) {
        hash.update("\ncustom\n");
        hash.update(own.digest());
    } else if let Some(json) = is_json(&media_type).then(|| json::canonical(body)).flatten() {
        hash.update("\njson\n");
        json.pieces().for_each(|piece| hash.update(piece));
    } else {
        hash.update("\nbytes\n");
        hash.update(body);
    }
    Fingerprint::from_parts(Fingerprint::VERSION, hash.finalize().into())
}

/// The key part that ties a key to one method and path.
pub(super) fn endpoint(request: &Parts) -> String {
    let endpoint = format!("{} {}", request.method, whole_uri(request).path());
    let is_a_key_part = endpoint.len() <= 255 && endpoint.is_ascii();
    if is_a_key_part { endpoint } else { super::Caller::hash(endpoint) }
}

/// A nested axum router strips its prefix, which may be all that tells two accounts apart.
fn whole_uri(request: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = request.extensions.get() {
        return uri;
    }
    &request.uri
}

fn media_type(request: &Parts) -> Cow<'_, [u8]> {
    let value = request.headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    let before_parameters = value.split(|&byte| byte == b';').next().unwrap_or_default();
    match before_parameters.trim_ascii() {
        name if name.iter().any(u8::is_ascii_uppercase) => name.to_ascii_lowercase().into(),
        name => name.into(),
    }
}

fn is_json(media_type: &[u8]) -> bool {
    media_type == b"application/json" || media_type.ends_with(b"+json")
}
