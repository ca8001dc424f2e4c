use axum::Json;
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use idempotency::IdempotencyError;
use idempotency_sqlx::sqlx;
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("send a valid bearer token")]
    Unauthorized,
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the card was declined")]
    Declined,
    #[error("there is no such payment")]
    NoSuchPayment,
    #[error("the database failed")]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Idempotency(#[from] IdempotencyError),
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = Json(json!({ "error": self.to_string() }));
        match self {
            // The same problem, status and `Retry-After` as the layer gives.
            Self::Idempotency(error) => error.into_response(),
            Self::Unauthorized => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], body).into_response()
            }
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, body).into_response(),
            Self::Declined => (StatusCode::PAYMENT_REQUIRED, body).into_response(),
            Self::NoSuchPayment => (StatusCode::NOT_FOUND, body).into_response(),
            Self::Database(error) => {
                tracing::error!(%error, "a query failed");
                (StatusCode::INTERNAL_SERVER_ERROR, body).into_response()
            }
        }
    }
}
