//! Calls that arrive together share a statement, or at least a commit.
//!
//! Sharing handles only the usual case. A call that it passes over takes the ordinary protocol,
//! alone, which is safe because every call can be resent.

mod batch;
mod coalesce;

use std::sync::Arc;

use self::coalesce::Coalescer;
use crate::own::{Own, Work};
use crate::{Call, Shared, SqlError};

/// A queue for each kind of call.
pub(crate) struct Sharing {
    own: Arc<Own>,
    queues: [Arc<Coalescer>; 4],
}

impl Sharing {
    pub(crate) fn new(own: &Arc<Own>) -> Self {
        let works = [Work::Other, Work::Other, Work::Other, Work::Started];
        Self { own: Arc::clone(own), queues: works.map(|work| Coalescer::new(own, work)) }
    }

    /// What came of the call, or `None` if it must go alone.
    pub(crate) async fn submit(&self, call: Call) -> Result<Option<Shared>, SqlError> {
        let shares_a_commit = self.own.sql.dialect.single_writer && !matches!(call, Call::Read(_));
        let is_taken = shares_a_commit || self.own.driver().shares(&call);
        if !(is_taken && call.is_usual()) {
            return Ok(None);
        }
        let queue = match call {
            Call::Read(_) => 0,
            Call::Insert(_) => 1,
            Call::Resume(_) => 2,
            Call::Change(_) => 3,
        };
        self.queues[queue].submit(call).await
    }
}
