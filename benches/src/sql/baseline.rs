//! The usual protocol: insert unless the key is there, then update if that won or select if it lost.
//!
//! It has no lease, no owner and no index for expiry, so it does less than a store does.

use anyhow::{Context, Result, ensure};
use idempotency::IdempotentRequest;
use sha2::{Digest, Sha256};
use sqlx::{Database, MySql, Pool, Postgres, Sqlite, query, query_as};

use crate::charge::{Charge, Receipt};
use crate::contender::Contender;

pub(crate) struct Baseline<DB: Database>(Pool<DB>);

macro_rules! baseline {
    ($new:ident, $db:ty, $create:literal, $insert:literal, $update:literal, $select:literal) => {
        impl Baseline<$db> {
            pub(crate) async fn $new(pool: Pool<$db>) -> Result<Self> {
                query($create).execute(&pool).await?;
                Ok(Self(pool))
            }
        }

        impl Contender for Baseline<$db> {
            async fn deliver(&self, charge: Charge) -> Result<Receipt> {
                let key = format!("{}:{}:{}", Charge::SCOPE, charge.tenant, charge.key);
                let fingerprint = Sha256::digest(serde_json::to_vec(&charge.terms())?);
                let insert = query($insert).bind(&key).bind(&fingerprint[..]);
                if insert.execute(&self.0).await?.rows_affected() == 1 {
                    let receipt = Receipt::new(charge.cents, charge.delivery);
                    let result = serde_json::to_vec(&receipt)?;
                    query($update).bind(result).bind(&key).execute(&self.0).await?;
                    return Ok(receipt);
                }
                let (first, result): (Vec<u8>, Option<Vec<u8>>) =
                    query_as($select).bind(&key).fetch_one(&self.0).await?;
                ensure!(first == fingerprint[..], "the key was used for another charge");
                Ok(serde_json::from_slice(&result.context("the charge is in progress")?)?)
            }
        }
    };
}

baseline!(
    postgres,
    Postgres,
    r#"CREATE TABLE IF NOT EXISTS baseline (
        id text COLLATE "C" PRIMARY KEY, fingerprint bytea NOT NULL, result bytea,
        created_at timestamptz NOT NULL DEFAULT now()
    )"#,
    "INSERT INTO baseline (id, fingerprint) VALUES ($1, $2) ON CONFLICT DO NOTHING",
    "UPDATE baseline SET result = $1 WHERE id = $2",
    "SELECT fingerprint, result FROM baseline WHERE id = $1"
);

baseline!(
    mysql,
    MySql,
    "CREATE TABLE IF NOT EXISTS baseline (
        id VARBINARY(255) PRIMARY KEY, fingerprint BINARY(32) NOT NULL, result BLOB,
        created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
    )",
    "INSERT IGNORE INTO baseline (id, fingerprint) VALUES (?, ?)",
    "UPDATE baseline SET result = ? WHERE id = ?",
    "SELECT fingerprint, result FROM baseline WHERE id = ?"
);

baseline!(
    sqlite,
    Sqlite,
    "CREATE TABLE IF NOT EXISTS baseline (
        id TEXT PRIMARY KEY, fingerprint BLOB NOT NULL, result BLOB,
        created_at INTEGER NOT NULL DEFAULT (unixepoch())
    ) WITHOUT ROWID",
    "INSERT INTO baseline (id, fingerprint) VALUES (?, ?) ON CONFLICT DO NOTHING",
    "UPDATE baseline SET result = ? WHERE id = ?",
    "SELECT fingerprint, result FROM baseline WHERE id = ?"
);
