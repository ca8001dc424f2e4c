use std::any::{TypeId, type_name};
use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;

use crate::{IdempotencyError, IdempotentRequest};

/// Which request type first used each scope.
#[derive(Default)]
pub(super) struct Scopes(RwLock<HashMap<&'static str, (TypeId, &'static str)>>);

impl Scopes {
    pub(super) fn register<R: IdempotentRequest>(&self) -> Result<(), IdempotencyError> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner).get(R::SCOPE).copied();
        let (user, name) = known.unwrap_or_else(|| {
            let mut scopes = self.0.write().unwrap_or_else(PoisonError::into_inner);
            *scopes.entry(R::SCOPE).or_insert((TypeId::of::<R>(), type_name::<R>()))
        });
        if user != TypeId::of::<R>() {
            return Err(IdempotencyError::scope_clash(R::SCOPE, name, type_name::<R>()));
        }
        Ok(())
    }
}
