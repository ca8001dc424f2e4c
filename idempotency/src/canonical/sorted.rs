//! The items whose parts must be put in order first: fields, maps and sets.

use std::ops::Range;

use super::sink::Sink;
use super::{Canonical, Encoded, Encoder, is_present};

impl Encoder<'_> {
    /// Writes elements whose order does not matter, sorted by their encodings.
    pub fn set(mut self, elements: impl IntoIterator<Item: Canonical>) -> Encoded {
        let elements = elements.into_iter().map(|element| (element, ()));
        let Some(sorted) = self.sort(elements) else { return Encoded::TOKEN };
        let Some(mut level) = self.array(sorted.entries.len()) else { return Encoded::TOKEN };
        for (element, ()) in sorted.iter() {
            level.next().raw(element);
        }
        level.end()
    }

    /// Writes a map, sorted by the encodings of its keys. Two equal keys are an error.
    pub fn map<K, V>(mut self, entries: impl IntoIterator<Item = (K, V)>) -> Encoded
    where
        K: Canonical,
        V: Canonical,
    {
        let Some(sorted) = self.sort(entries.into_iter()) else { return Encoded::TOKEN };
        if !sorted.iter().is_sorted_by(|(a, _), (b, _)| a < b) {
            return self.refuse("two keys of a map have the same encoding");
        }
        let Some(mut level) = self.entries(sorted.entries.len()) else { return Encoded::TOKEN };
        for (key, value) in sorted.iter() {
            level.next().raw(key);
            value.encode_canonical(level.next());
        }
        level.end()
    }

    pub(super) fn sorted_fields(self, fields: &mut [(&str, &dyn Canonical)]) -> Encoded {
        // An encoded text starts with its length, so this is the order of the encodings.
        fields.sort_unstable_by_key(|&(name, _)| (name.len(), name));
        if !fields.is_sorted_by(|(a, _), (b, _)| a != b) {
            return self.refuse("two fields have the same name");
        }
        let present = fields.iter().filter(|(_, value)| is_present(*value)).count();
        let Some(mut level) = self.entries(present) else { return Encoded::TOKEN };
        for &mut (name, value) in fields {
            level.field(name, value);
        }
        level.end()
    }

    /// Only keys are encoded ahead, so a value inside many maps is still written once.
    fn sort<K: Canonical, V>(
        &mut self,
        entries: impl Iterator<Item = (K, V)>,
    ) -> Option<Sorted<V>> {
        let mut sink = Sink::collecting();
        let mut level = self.aside(&mut sink)?;
        let locate = |(key, value): (K, V)| {
            let start = level.position();
            key.encode_canonical(level.next());
            (start..level.position(), value)
        };
        let mut entries: Vec<_> = entries.map(locate).collect();
        let keys = sink.bytes().map_err(|error| self.note_failure(error)).ok()?;
        entries.sort_unstable_by_key(|(key, _)| &keys[key.clone()]);
        Some(Sorted { keys, entries })
    }
}

struct Sorted<V> {
    keys: Vec<u8>,
    entries: Vec<(Range<usize>, V)>,
}

impl<V> Sorted<V> {
    fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> {
        self.entries.iter().map(|(key, value)| (&self.keys[key.clone()], value))
    }
}
