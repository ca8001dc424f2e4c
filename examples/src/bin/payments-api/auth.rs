//! Pretend authentication. A real API would look tokens up, and verify a webhook's signature.

use axum::extract::Request;
use axum::http::header::AUTHORIZATION;

use crate::error::ApiError;

#[derive(Clone)]
pub(crate) struct Merchant(pub(crate) String);

/// The token `test_acme` stands for the merchant `acme`.
pub(crate) async fn merchant(mut request: Request) -> Result<Request, ApiError> {
    let name = token(&request).and_then(|token| token.strip_prefix("test_"));
    let merchant = name.filter(|name| !name.is_empty()).ok_or(ApiError::Unauthorized)?.to_owned();
    request.extensions_mut().insert(Merchant(merchant));
    Ok(request)
}

pub(crate) async fn provider(request: Request) -> Result<Request, ApiError> {
    if token(&request) == Some("provider_secret") {
        Ok(request)
    } else {
        Err(ApiError::Unauthorized)
    }
}

fn token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}
