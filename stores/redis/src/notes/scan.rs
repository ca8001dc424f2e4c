//! A slow pass over every key, for what no hint leads to.
//!
//! It finds attempts that died without a write, records that were deleted by hand, and hints that a
//! crash or a failover has lost. Its position is kept on the server, so that all processes share one
//! pass, and a restart does not begin it again.

use futures_util::{StreamExt, TryStreamExt, stream};
use idempotency::store::{Cursor, StoreError};
use redis::cmd;

use super::IN_FLIGHT;
use super::tend::Also;
use crate::RedisStore;
use crate::error::classify;
use crate::format::{HEAD_SIZE, may_expire_unresolved};
use crate::keys::Found;
use crate::script::POSITION;

impl RedisStore {
    /// Looks at about `count` more keys if a pass is due, and says whether the pass goes on.
    pub(super) async fn scan_further(&self, count: u32) -> Result<bool, StoreError> {
        let key = self.keys.scan_position();
        let saved: Option<Vec<u8>> =
            self.link.query(cmd("GET").arg(&key)).await.map_err(classify)?;
        let after = match saved.as_deref().map(<[u8]>::split_first_chunk::<6>) {
            None => None,
            Some(Some((_began, cursor))) => Some(Cursor::from_bytes(cursor)),
            Some(None) => return Ok(false),
        };

        let (found, next) = self.scan(after.as_ref(), count, true).await?;
        let looks = stream::iter(found).map(Ok);
        looks
            .try_for_each_concurrent(IN_FLIGHT, |found| async move {
                // A record that cannot be read must not stop the pass.
                self.inspect(found)
                    .await
                    .or_else(|it| if it.is_transient() { Err(it) } else { Ok(()) })
            })
            .await?;

        let args =
            [saved.as_deref().unwrap_or(b"none"), next.as_ref().map_or(&[], Cursor::as_bytes)];
        let is_saved: bool = self.link.run(&POSITION, &[&key], &args).await.map_err(classify)?;
        Ok(is_saved && next.is_some())
    }

    async fn inspect(&self, found: Found) -> Result<(), StoreError> {
        let id = match found {
            Found::Notes(id) => id,
            Found::Record(id) => {
                let read =
                    cmd("GETRANGE").arg(self.keys.record(&id)).arg(0).arg(HEAD_SIZE - 1).take();
                let head: Vec<u8> = self.link.query(&read).await.map_err(classify)?;
                if !may_expire_unresolved(&head) {
                    return Ok(());
                }
                id
            }
        };
        self.tend(&id, None, Also::Nothing).await.map(drop)
    }
}
