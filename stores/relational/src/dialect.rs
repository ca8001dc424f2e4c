/// What one database's SQL looks like.
///
/// In its SQL, a line `-- name: x` starts the section `x`, and `{x}` stands for that section.
/// These are given:
///
/// | Name | Stands for |
/// |---|---|
/// | `{table}`, `{migrations}` | The two tables, quoted and with any schema |
/// | `{index}` | The index that purging uses, quoted and with no schema |
/// | `{schema_index}` | The same, with any schema |
/// | `{name}`, `{schema}` | The parts of the table's name, bare. `{schema}` may be empty. |
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Dialect {
    /// The store's name in telemetry.
    pub kind: &'static str,
    /// A section `now`, which is the server's clock in milliseconds since the Unix epoch, and any
    /// sections that replace standard ones or that the driver wants for itself.
    pub statements: &'static str,
    /// The schema's versions, from 1, with a section for each statement.
    ///
    /// Processes migrate at once and with no lock, so each statement must be safe to run again: it
    /// does nothing, or fails with [`Fault::Duplicate`](crate::Fault::Duplicate). The first version
    /// makes `{migrations}`, whose primary key is the integer `version`.
    ///
    /// A release that knows fewer versions than a database has refuses to start on it.
    pub migrations: &'static [&'static str],
    /// How a parameter is written.
    pub placeholders: Placeholders,
    /// What goes before and after a name.
    pub quotes: [char; 2],
    /// Whether a transaction locks the whole database rather than rows. `probe` is then a write.
    pub single_writer: bool,
    /// Whether names are written in capitals, for a database that folds unquoted ones to those.
    pub upper_case: bool,
}

impl Dialect {
    /// A dialect with row locks and double quotes.
    pub const fn new(
        kind: &'static str,
        statements: &'static str,
        migrations: &'static [&'static str],
        placeholders: Placeholders,
    ) -> Self {
        Self {
            kind,
            statements,
            migrations,
            placeholders,
            quotes: ['"', '"'],
            single_writer: false,
            upper_case: false,
        }
    }
}

/// How a driver wants parameters written. In a dialect's SQL they are always `:name`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Placeholders {
    /// This prefix and a number from 1, with each value bound once: `$1`, `?1`, `@P1`.
    Numbered(&'static str),
    /// This prefix and a number from 1, with a value bound for each use: `:1`.
    Sequential(&'static str),
    /// `?`, with a value bound for each use.
    Anonymous,
}
