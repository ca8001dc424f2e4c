use crate::Rule;

/// What one database's SQL looks like.
///
/// In its SQL, a line `-- name: x` starts the section `x`, and `{x}` stands for that section.
/// These are given:
///
/// | Name | Stands for |
/// |---|---|
/// | `{table}`, `{steps}`, `{jobs}`, `{lines}` | The tables of data, quoted and with any schema |
/// | `{migrations}`, `{additions}` | The tables of versions, likewise |
/// | `{index}`, `{due_index}` | The indexes that purging and workers use, quoted and with no schema |
/// | `{line_index}`, `{place_index}` | The indexes of the lines by entity and by command, likewise |
/// | `{open_index}` | The index of records that are not done, likewise |
/// | `{schema_index}`, `{schema_due_index}`, `{schema_line_index}`, `{schema_place_index}`, `{schema_open_index}` | The same, with any schema |
/// | `{name}`, `{schema}` | The parts of the table's name, bare. `{schema}` may be empty. |
///
/// These sections are used if a dialect has them:
///
/// | Name | Does |
/// |---|---|
/// | `take` | All of `Queue::take` in one statement, for the lines of `:lane`: a lane, a limit and a time, between tabs |
/// | `put_off_many`, `postpone_many`, `delete_locked_many`, `delete_steps_many`, `delete_job_many` | The statement without `_many`, for the ids in `:calls`, as hexadecimal in the JSON `[["id"], …]` |
/// | `purge` | Deletes at most `:limit` expired records that are not `{notable}`, for a dialect that has none of those |
/// | `list_open` | `list` with `:only_open`, from the index that the third addition makes |
/// | `has_open_index`, `is_unsafe_to_lock` | Go with `list_open`. They select a row if that index is usable, and if building it in the plain way could hold up writes for long |
/// | `online_index_1`, `online_index_2` | Build the index, in that order, while writes go on |
/// | `forget_plans` | Makes the server plan a connection's statements afresh. Each of the store's own runs it once a second while in use |
/// | `is_blocked`, `is_blocked_otherwise` | Selects a row if the session `:waiter` waits for a lock of the session `:holder`. The second is for a server that refuses the first |
/// | `reserve_key`, `reservation`, `insert_reserved` | Holds a key for a transaction without writing its record, and writes it at the end. The second selects 0 if the key is held and has no record, 1 if it is in use, and 2 if these sessions cannot hold a key so. After 2 or a permanent error, none is used again |
/// | `describe_session` | Selects a text that says who runs a statement and which table it finds, for a driver with [`take_from_pool`](crate::Driver::take_from_pool) |
/// | `session_number`, `is_renamed` | Tell whether a pooler shares PostgreSQL's sessions, and whether it tracks prepared statements |
/// | `shows_commits_early` | Selects a row if readers can see a commit before it is on disk. A result is then replayed only after a later commit |
/// | `is_whole` | Is a condition in `change_held`, so that no other check need come before that |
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
    /// Versions that only add, numbered in `{additions}`, which no release refuses to start on. The
    /// first makes the tables of steps and jobs, the second that of lines, and any third the index for
    /// `list_open`. They are written as `migrations` are.
    pub additions: &'static [&'static str],
    /// What the start-up check asks.
    pub rules: &'static [Rule],
    /// How a parameter is written.
    pub placeholders: Placeholders,
    /// What goes before and after a name.
    pub quotes: [char; 2],
    /// Whether a transaction locks the whole database rather than rows. `probe` is then a write.
    pub single_writer: bool,
    /// Whether a caller's transaction can read what another has not committed. `read_latest`,
    /// `get_latest` and `peek_latest` must not.
    pub has_dirty_reads: bool,
    /// Whether a shared write says only how many of its calls it applied, and changes only one
    /// table. Where that is not enough it runs in a transaction, which is rolled back if no call
    /// gets a reply.
    pub only_counts_changes: bool,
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
            additions: &[],
            rules: &[],
            placeholders,
            quotes: ['"', '"'],
            single_writer: false,
            has_dirty_reads: false,
            only_counts_changes: false,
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
