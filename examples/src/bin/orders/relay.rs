//! Publishes the outbox, each row at least once.

use std::time::Duration;

use anyhow::Result;
use async_nats::HeaderMap;
use idempotency_sqlx::sqlx::{self, SqlitePool};

use crate::broker::Broker;

/// JetStream's own `Nats-Msg-Id` would drop some copies early, but only within its duplicate
/// window, and never a redelivery. The consumer needs its guard either way.
pub(crate) const MESSAGE_ID: &str = "Message-Id";

pub(crate) async fn relay(broker: &Broker, pool: &SqlitePool) -> Result<()> {
    loop {
        let unsent =
            "SELECT id, topic, payload FROM outbox WHERE NOT is_sent ORDER BY id LIMIT 100";
        let rows: Vec<(i64, String, String)> = sqlx::query_as(unsent).fetch_all(pool).await?;
        if rows.is_empty() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        for (id, topic, payload) in rows {
            let mut headers = HeaderMap::new();
            headers.insert(MESSAGE_ID, format!("outbox-{id}"));
            broker.publish(&topic, headers, payload).await?;

            // After a crash just here, the row is published again under the same id.
            let sent = sqlx::query("UPDATE outbox SET is_sent = TRUE WHERE id = $1");
            sent.bind(id).execute(pool).await?;
        }
    }
}
