use std::any::{TypeId, type_name};
use std::hash::BuildHasher;
use std::sync::{OnceLock, PoisonError, RwLock};

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::{IdempotencyError, IdempotentRequest};

const PLACES: u8 = 128;

/// Which request type first used each scope.
pub(super) struct Scopes {
    users: RwLock<HashMap<&'static str, (TypeId, &'static str)>>,
    /// Types that have passed, for a check with no lock. One whose place is taken uses the lock.
    passed: Box<[OnceLock<TypeId>; PLACES as usize]>,
}

impl Default for Scopes {
    fn default() -> Self {
        Self { users: RwLock::default(), passed: Box::new([const { OnceLock::new() }; _]) }
    }
}

impl Scopes {
    #[inline]
    pub(super) fn register<R: IdempotentRequest>(&self) -> Result<(), IdempotencyError> {
        let id = TypeId::of::<R>();
        match self.place_of(id).get() == Some(&id) {
            true => Ok(()),
            false => self.check(R::SCOPE, id, type_name::<R>()),
        }
    }

    #[inline]
    fn place_of(&self, id: TypeId) -> &OnceLock<TypeId> {
        &self.passed[usize::from(FixedState::default().hash_one(id).to_le_bytes()[0] % PLACES)]
    }

    fn check(
        &self,
        scope: &'static str,
        id: TypeId,
        name: &'static str,
    ) -> Result<(), IdempotencyError> {
        let known = self.users.read().unwrap_or_else(PoisonError::into_inner).get(scope).copied();
        let (first, first_name) = known.unwrap_or_else(|| {
            let mut users = self.users.write().unwrap_or_else(PoisonError::into_inner);
            *users.entry(scope).or_insert((id, name))
        });
        if first != id {
            return Err(IdempotencyError::scope_clash(scope, first_name, name));
        }
        self.place_of(id).get_or_init(|| id);
        Ok(())
    }
}
