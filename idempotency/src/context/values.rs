use std::any::Any;
use std::sync::Arc;

/// The user's values, one of each type. There are few, so a list is the fastest map.
///
/// A nested send shares the list until it inserts a value of its own.
#[derive(Clone, Default)]
pub(super) struct Values(Option<Arc<Vec<Arc<dyn Any + Send + Sync>>>>);

impl Values {
    pub(super) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        let list = Arc::make_mut(self.0.get_or_insert_default());
        list.retain(|held| !held.is::<T>());
        list.push(Arc::new(value));
    }

    pub(super) fn get<T: 'static>(&self) -> Option<&T> {
        self.0.as_ref()?.iter().find_map(|held| held.downcast_ref())
    }
}
