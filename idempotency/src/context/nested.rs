//! What passes between the context of a send and the context that it was sent with.

use super::{Context, Origin};
use crate::IdempotencyError;

/// What a send came to, as far as its sender's own record is concerned.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Report {
    pub(crate) origin: Option<Origin>,
    /// An effect may have happened that nothing has recorded.
    pub(crate) in_doubt: bool,
    /// It failed in a way that a retry could cure, so an error made from it is not final.
    pub(crate) curable: bool,
}

impl Report {
    pub(crate) const IN_DOUBT: Self = Self { origin: None, in_doubt: true, curable: true };
    pub(crate) const REPLAYED: Self =
        Self { origin: Some(Origin::Replayed), in_doubt: false, curable: false };

    pub(crate) fn of_error(error: &IdempotencyError) -> Self {
        Self { origin: None, in_doubt: error.leaves_doubt(), curable: error.is_retryable() }
    }
}

impl Context {
    /// The context of a request sent with this one.
    pub(crate) fn child(&self) -> Self {
        Self { values: self.values.clone(), held_writer: self.held_writer(), ..Self::default() }
    }

    /// What this send tells the context that it was sent with.
    #[inline]
    pub(crate) fn summary(&self) -> Report {
        Report {
            origin: self.origin.filter(|_| self.is_answered),
            // An attempt that was entered and never left was dropped while it ran.
            in_doubt: self.notes.in_doubt || self.guarded_by().is_some(),
            curable: self.notes.curable,
        }
    }

    pub(crate) fn absorb(&mut self, child: Report) {
        if !self.is_answered {
            self.origin = child.origin;
        }
        self.note(|notes| {
            notes.in_doubt |= child.in_doubt;
            // A later send that succeeds, such as a log entry, does not show that this one was cured.
            notes.curable |= child.curable;
        });
    }

    /// Keeps the origin of a nested send from passing for that of the request that made it.
    #[inline]
    pub(crate) fn forget_origin(&mut self) {
        self.origin = None;
    }

    /// The kind of store that can take no other write until a handler in this chain returns.
    #[inline]
    pub(crate) fn held_writer(&self) -> Option<&'static str> {
        self.guarded_by().and_then(|attempt| attempt.held_writer()).or(self.held_writer)
    }
}
