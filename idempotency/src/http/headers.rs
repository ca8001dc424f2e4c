//! Which headers of a response may be kept and sent again.

use http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::rules::Rules;

#[track_caller]
pub(super) fn header_name(name: &str) -> HeaderName {
    match name.parse() {
        Ok(name) => name,
        Err(_) => panic!("{name:?} is not a header name"),
    }
}

/// The fields that a replay carries, out of a response's headers or its trailers.
pub(super) fn replayable<'h>(
    fields: &'h HeaderMap,
    headers: &'h HeaderMap,
    rules: &'h Rules,
) -> impl Iterator<Item = (&'h HeaderName, &'h HeaderValue)> {
    let connection = headers.get_all(CONNECTION);
    fields.iter().filter(move |&(name, value)| {
        let is_private = is_credential(name) || value.is_sensitive();
        let is_local = is_hop_by_hop(name) || connection.iter().any(|list| lists(list, name));
        // Without these two, the body would mean something else.
        let is_needed = name == CONTENT_TYPE || name == CONTENT_ENCODING;
        !is_private && !is_local && (is_needed || (rules.replays_header)(name))
    })
}

fn is_credential(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "set-cookie"
            | "set-cookie2"
            | "cookie"
            | "authorization"
            | "www-authenticate"
            | "authentication-info"
            | "proxy-authorization"
            | "proxy-authenticate"
            | "proxy-authentication-info"
    )
}

/// RFC 9110, section 7.6.1.
fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection" | "proxy-connection" | "keep-alive" | "te" | "transfer-encoding" | "upgrade"
    )
}

fn lists(list: &HeaderValue, name: &HeaderName) -> bool {
    let mut items = list.as_bytes().split(|&byte| byte == b',');
    items.any(|item| item.trim_ascii().eq_ignore_ascii_case(name.as_ref()))
}
