use idempotency::{Canonical, Fingerprint, IdempotentRequest, canonical};

/// The lines of a file under `golden/` that have yet to be matched, each a name and columns of hex.
pub(crate) struct Golden(std::vec::IntoIter<&'static str>);

impl Golden {
    pub(crate) fn new(file: &'static str) -> Self {
        Self(file.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().into_iter())
    }

    #[track_caller]
    pub(crate) fn line(&mut self, name: &str, columns: &[&[u8]]) {
        let columns = columns.iter().map(|column| base16ct::lower::encode_string(column));
        let found: Vec<_> = [name.to_owned()].into_iter().chain(columns).collect();
        let frozen: Vec<_> = self.0.next().unwrap_or_default().split_whitespace().collect();
        assert_eq!(found, frozen);
    }

    #[track_caller]
    pub(crate) fn value(&mut self, name: &str, value: impl Canonical) {
        self.encoding(
            name,
            Fingerprint::of(&value).unwrap(),
            &canonical::to_bytes(&value).unwrap(),
        );
    }

    #[track_caller]
    pub(crate) fn request(&mut self, name: &str, request: impl IdempotentRequest) {
        self.encoding(name, request.fingerprint().unwrap(), &request.canonical_bytes().unwrap());
    }

    #[track_caller]
    fn encoding(&mut self, name: &str, fingerprint: Fingerprint, cbor: &[u8]) {
        assert_eq!(fingerprint.version(), 1);
        self.line(name, &[fingerprint.digest(), cbor]);
    }

    #[track_caller]
    pub(crate) fn end(mut self) {
        assert_eq!(self.0.next(), None, "a frozen line is no longer checked");
    }
}
