use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks without regard to poison: no critical section in this crate runs users' code or leaves
/// its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
