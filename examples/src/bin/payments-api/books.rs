//! The table of payments. A program with one database would hold just its store, with no enum.

use std::path::Path;

use idempotency::{Context, Store};
use idempotency_sqlx::sqlx::sqlite::SqliteConnectOptions;
use idempotency_sqlx::sqlx::{self, SqlitePool};
use idempotency_sqlx::{PostgresStore, SqliteStore};
use serde::Serialize;

use crate::error::ApiError;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS card_payments (
    id TEXT PRIMARY KEY, merchant TEXT NOT NULL,
    amount BIGINT NOT NULL, currency TEXT NOT NULL, refunded BIGINT NOT NULL DEFAULT 0)";

#[derive(Serialize)]
pub(crate) struct Payment {
    pub(crate) id: String,
    pub(crate) amount: i64,
    pub(crate) currency: String,
    pub(crate) refunded: i64,
}

#[derive(Clone)]
pub(crate) enum Books {
    /// Beside the records, so that a write and its record commit together.
    Sqlite(SqliteStore),
    Postgres(PostgresStore),
    /// In a file of their own. A crash between a write and its record makes the handler run again.
    Apart(SqlitePool),
}

/// Runs a query in the request's transaction if there can be one, and counts the rows it changed.
macro_rules! write_rows {
    ($books:expr, $cx:expr, $query:expr) => {
        match $books {
            Books::Sqlite(store) => {
                $query.execute(&mut *store.transaction($cx).await?).await?.rows_affected()
            }
            Books::Postgres(store) => {
                $query.execute(&mut *store.transaction($cx).await?).await?.rows_affected()
            }
            Books::Apart(pool) => $query.execute(pool).await?.rows_affected(),
        }
    };
}

impl Books {
    pub(crate) async fn open(store: &dyn Store, file: &Path) -> anyhow::Result<Self> {
        if let Some(store) = store.downcast_ref::<SqliteStore>() {
            sqlx::raw_sql(SCHEMA).execute(store.pool()).await?;
            return Ok(Self::Sqlite(store.clone()));
        }
        if let Some(store) = store.downcast_ref::<PostgresStore>() {
            // Without the lock, two servers that start together can both try to create the table.
            let mut tx = store.pool().begin().await?;
            sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtext('card_payments'))")
                .execute(&mut *tx)
                .await?;
            sqlx::raw_sql(SCHEMA).execute(&mut *tx).await?;
            tx.commit().await?;
            return Ok(Self::Postgres(store.clone()));
        }
        let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
        let pool = SqlitePool::connect_with(options).await?;
        sqlx::raw_sql(SCHEMA).execute(&pool).await?;
        Ok(Self::Apart(pool))
    }

    pub(crate) async fn add(
        &self,
        merchant: &str,
        payment: &Payment,
        cx: &Context,
    ) -> Result<(), ApiError> {
        // Books kept apart may have the payment already, from an attempt that ended in doubt.
        let sql =
            "INSERT INTO card_payments (id, merchant, amount, currency) VALUES ($1, $2, $3, $4)
                   ON CONFLICT DO NOTHING";
        let Payment { id, amount, currency, .. } = payment;
        write_rows!(self, cx, sqlx::query(sql).bind(id).bind(merchant).bind(amount).bind(currency));
        Ok(())
    }

    pub(crate) async fn refund(&self, id: &str, amount: i64, cx: &Context) -> Result<(), ApiError> {
        let sql = "UPDATE card_payments SET refunded = refunded + $1 WHERE id = $2";
        match write_rows!(self, cx, sqlx::query(sql).bind(amount).bind(id)) {
            0 => Err(ApiError::NoSuchPayment),
            _ => Ok(()),
        }
    }

    pub(crate) async fn list(&self, merchant: &str) -> Result<Vec<Payment>, ApiError> {
        let sql = "SELECT id, amount, currency, refunded FROM card_payments WHERE merchant = $1 ORDER BY id";
        let rows = match self {
            Self::Sqlite(store) => sqlx::query_as(sql).bind(merchant).fetch_all(store.pool()).await,
            Self::Postgres(store) => {
                sqlx::query_as(sql).bind(merchant).fetch_all(store.pool()).await
            }
            Self::Apart(pool) => sqlx::query_as(sql).bind(merchant).fetch_all(pool).await,
        };
        let payment = |(id, amount, currency, refunded)| Payment { id, amount, currency, refunded };
        Ok(rows?.into_iter().map(payment).collect())
    }
}
