use idempotency::store::StoreError;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Memory,
    Sqlite,
    Postgres,
    MySql,
    Redis,
    Mssql,
    Oracle,
}

const SCHEMES: &[(&str, Kind)] = &[
    ("memory", Kind::Memory),
    ("sqlite", Kind::Sqlite),
    ("postgres", Kind::Postgres),
    ("postgresql", Kind::Postgres),
    ("mysql", Kind::MySql),
    ("mariadb", Kind::MySql),
    ("redis", Kind::Redis),
    ("rediss", Kind::Redis),
    ("redis+cluster", Kind::Redis),
    ("rediss+cluster", Kind::Redis),
    ("redis+sentinel", Kind::Redis),
    ("rediss+sentinel", Kind::Redis),
    ("mssql", Kind::Mssql),
    ("sqlserver", Kind::Mssql),
    ("oracle", Kind::Oracle),
];

impl Kind {
    /// The error does not quote the URL, not even its start, which may be a user or a password.
    pub(crate) fn of(url: &str) -> Result<Self, StoreError> {
        let scheme = url.split_once(':').map_or("", |(scheme, _)| scheme);
        let known = SCHEMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme));
        known.map(|(_, kind)| *kind).ok_or_else(|| {
            let schemes: Vec<_> = SCHEMES.iter().map(|(scheme, _)| format!("{scheme}:")).collect();
            StoreError::permanent(format!(
                "the store URL has an unknown scheme; start it with one of {}",
                schemes.join(" ")
            ))
        })
    }

    pub(crate) fn missing_feature(self) -> StoreError {
        let feature = format!("{self:?}").to_lowercase();
        StoreError::permanent(format!(
            "this program was built without that store; turn on the feature `{feature}` of `idempotency-stores`"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disabled_store_names_a_feature_that_the_manifest_has() {
        for (scheme, kind) in SCHEMES.iter().filter(|(scheme, _)| *scheme != "memory") {
            let message = kind.missing_feature().to_string();
            let feature = message.split('`').nth(1).unwrap();
            let declaration = format!("\n{feature} = [");
            assert!(include_str!("../Cargo.toml").contains(&declaration), "{scheme}: {message}");
        }
    }
}
