use std::any::Any;
use std::sync::Arc;

/// The user's values, one of each type. There are few, so a list is the fastest map.
#[derive(Clone, Default)]
pub(super) struct Values(Vec<Arc<dyn Any + Send + Sync>>);

impl Values {
    pub(super) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.0.retain(|held| !held.is::<T>());
        self.0.push(Arc::new(value));
    }

    pub(super) fn get<T: 'static>(&self) -> Option<&T> {
        self.0.iter().find_map(|held| held.downcast_ref())
    }
}
