//! `/webhooks/refunds`, deduplicated by the provider's event id.
//!
//! The id is in the body and not in a header, so this route uses the mediator in place of the layer.

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::post;
use axum::{Json, Router};
use idempotency::{Context, Handler, Idempotency, IdempotentRequest, Mediator};
use serde::Deserialize;

use crate::auth;
use crate::books::Books;
use crate::error::ApiError;

pub(crate) fn routes(books: Books, idempotency: Idempotency) -> Router {
    Router::new()
        .route("/webhooks/refunds", post(receive))
        .route_layer(map_request(auth::provider))
        .with_state(Mediator::new(books, idempotency))
}

/// Only these fields count, so a redelivery may differ in others, such as the time it was sent.
#[derive(Deserialize, IdempotentRequest)]
#[idempotency(scope = "webhooks.refund", error = ApiError)]
struct Refunded {
    #[idempotency(key)]
    id: String,
    payment: String,
    amount: u32,
}

/// A duplicate is acknowledged like the original. After any error, the provider delivers again.
async fn receive(
    State(mediator): State<Mediator<Books>>,
    Json(event): Json<Refunded>,
) -> Result<StatusCode, ApiError> {
    mediator.send(event).await?;
    Ok(StatusCode::NO_CONTENT)
}

impl Handler<Refunded> for Books {
    async fn handle(&self, event: Refunded, cx: &mut Context) -> Result<(), ApiError> {
        self.refund(&event.payment, event.amount.into(), cx).await
    }
}
