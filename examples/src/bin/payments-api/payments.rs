//! `/payments`, guarded by the layer.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::post;
use axum::{Extension, Json, Router};
use idempotency::http::{Caller, IdempotencyLayer};
use idempotency::{Context, Idempotency};
use serde::Deserialize;

use crate::auth::{self, Merchant};
use crate::books::{Books, Payment};
use crate::error::ApiError;

pub(crate) fn routes(books: Books, gateway: Gateway, idempotency: Idempotency) -> Router {
    // The merchant, and not its token, which may change between two tries.
    let caller = Caller::from_fn(|request| Some(request.extensions.get::<Merchant>()?.0.clone()));
    let once = IdempotencyLayer::new(idempotency, caller)
        .scope("payments")
        .require_key(true)
        // A declined card stays declined.
        .store_statuses(|status| status.is_success() || status == StatusCode::PAYMENT_REQUIRED);

    Router::new()
        .route("/payments", post(create).get(list))
        .route_layer(once)
        // Added last, so it runs first: nobody gets a replay without being authenticated.
        .route_layer(map_request(auth::merchant))
        .with_state((books, gateway))
}

#[derive(Deserialize)]
struct NewPayment {
    /// In cents.
    amount: i64,
    currency: String,
}

async fn create(
    State((books, gateway)): State<(Books, Gateway)>,
    Extension(Merchant(merchant)): Extension<Merchant>,
    cx: Context,
    Json(NewPayment { amount, currency }): Json<NewPayment>,
) -> Result<(StatusCode, Json<Payment>), ApiError> {
    if amount <= 0 {
        return Err(ApiError::Invalid("the amount must be positive"));
    }
    if currency.len() != 3 || !currency.bytes().all(|letter| letter.is_ascii_uppercase()) {
        return Err(ApiError::Invalid("the currency must be three capital letters"));
    }
    // The slow call comes first, so that no transaction is open during it.
    let id = gateway.charge(amount, &cx).await?;
    let payment = Payment { id, amount, currency, refunded: 0 };
    books.add(&merchant, &payment, &cx).await?;
    Ok((StatusCode::CREATED, Json(payment)))
}

async fn list(
    State((books, _)): State<(Books, Gateway)>,
    Extension(Merchant(merchant)): Extension<Merchant>,
) -> Result<Json<Vec<Payment>>, ApiError> {
    Ok(Json(books.list(&merchant).await?))
}

/// Stands in for a card provider that takes an idempotency key of its own.
#[derive(Clone)]
pub(crate) struct Gateway {
    pub(crate) delay: Duration,
}

impl Gateway {
    const CARD_LIMIT: i64 = 1_000_000;

    /// Gives the id of the charge. An attempt after a crash sends the same key, and gets the same id.
    async fn charge(&self, amount: i64, cx: &Context) -> Result<String, ApiError> {
        let id = format!("pay_{:.16}", cx.downstream_key("charge").to_string());
        let (attempt, recovering) = (cx.attempt(), cx.is_recovering());
        println!("charging {amount} as {id} (attempt {attempt}, recovering: {recovering})");
        tokio::time::sleep(self.delay).await;
        if amount > Self::CARD_LIMIT { Err(ApiError::Declined) } else { Ok(id) }
    }
}
