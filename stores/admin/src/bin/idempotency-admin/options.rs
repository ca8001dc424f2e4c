//! The command line. None of it is `Debug`, since the URL can hold a password.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, value_parser};

use crate::selection::{Filter, Name, Search, Selection};

/// Inspects, repairs and purges idempotency records.
#[derive(Parser)]
#[command(name = "idempotency-admin", version)]
#[command(after_help = "Exit status: 0 done, 1 failed, 2 bad usage, 3 no such record, 4 refused.")]
pub(crate) struct Options {
    /// The store, such as postgres://user:password@host/db or sqlite:keys.db
    #[arg(long, global = true, value_name = "URL")]
    #[arg(env = "IDEMPOTENCY_STORE", hide_env_values = true)]
    pub(crate) store: Option<String>,
    /// A file with the service's keys, as `id:hex` lines; or set IDEMPOTENCY_KEYRING to that text
    #[arg(long, global = true, value_name = "PATH")]
    pub(crate) keyring_file: Option<PathBuf>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

impl Options {
    pub(crate) fn read() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            // clap quotes an argument that it did not expect.
            if error.context().any(|(_, quoted)| quoted.to_string().contains("://")) {
                let advice = "a URL goes after --store, or in IDEMPOTENCY_STORE";
                Self::command().error(ErrorKind::UnknownArgument, advice).exit();
            }
            if quotes_a_key(&error) {
                let advice = "a record's id goes after --id, and keys in the file that \
                              --keyring-file names, or in IDEMPOTENCY_KEYRING";
                Self::command().error(ErrorKind::UnknownArgument, advice).exit();
            }
            error.exit()
        })
    }
}

/// A record's id is long hex too, so a bad value of an option counts only with a colon in it.
fn quotes_a_key(error: &clap::Error) -> bool {
    error.context().map(|(_, quoted)| quoted.to_string()).any(|quoted| {
        quoted.split(|c: char| !c.is_ascii_hexdigit()).any(|hex| hex.len() >= 32)
            && (quoted.contains(':') || error.kind() != ErrorKind::ValueValidation)
    })
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create or upgrade the schema, which is safe while the service runs
    Migrate,
    /// Print the SQL that `migrate` runs on an empty database
    Schema {
        /// postgres, mysql, mariadb, sqlite, mssql or oracle
        #[arg(long)]
        dialect: String,
        /// The table, as `name` or `schema.name` [default: idempotency_records]
        #[arg(long)]
        table: Option<String>,
    },
    /// Report settings that weaken the guarantee, and fail if one is a danger
    Check,
    /// Show one record, with its history
    Show {
        #[command(flatten)]
        name: Name,
        /// Also show the stored results, as JSON
        #[arg(long)]
        result: bool,
        /// Also show its command, and those in its job, as JSON
        #[arg(long)]
        job: bool,
    },
    /// Name the fields in which a request differs from a record's stored command
    Compare {
        #[command(flatten)]
        name: Name,
        /// The request, as JSON or @FILE
        #[arg(long, value_name = "JSON")]
        with: String,
    },
    /// List records, in no particular order
    List {
        #[command(flatten)]
        search: Search,
        /// Also list records that are past their retention and not yet purged
        #[arg(long)]
        include_expired: bool,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Count the work that is parked, unresolved or failing, by scope and last error
    Stuck {
        #[command(flatten)]
        search: Search,
    },
    /// Show who holds an entity, and who is in line for it
    Entity {
        /// The `entity` text of its commands, such as order
        name: String,
        /// The value of each field that carries it, in the order of the fields' names
        #[arg(required = true, allow_negative_numbers = true)]
        parts: Vec<String>,
        /// Show this many of those in line
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u32,
    },
    /// Count records by scope and state
    Stats {
        #[command(flatten)]
        filter: Filter,
    },
    /// Count records by the id of the sealing key that they need
    Keys {
        #[command(flatten)]
        filter: Filter,
    },
    /// Record that an attempt did not take effect, so that a retry or a worker runs it
    Release(Ruling),
    /// Record that an attempt took effect, so that no retry runs
    Complete {
        #[command(flatten)]
        ruling: Ruling,
        /// What a retry gets, as JSON or @FILE; without it, a retry gets `ResultUnavailable`
        #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
        result: Option<String>,
        /// Store the result as a final error, such as a declined card
        #[arg(long, requires = "result")]
        final_error: bool,
        /// The `version` of the request whose output the result has the shape of
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
        #[arg(requires = "result", conflicts_with = "final_error")]
        result_version: u32,
    },
    /// Record that one step took effect, so that the next attempt skips it
    CompleteStep {
        #[command(flatten)]
        ruling: Ruling,
        /// The step's name, exactly as the handler gives it
        #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
        step: String,
        /// What the step gave, as JSON or @FILE
        #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
        result: String,
    },
    /// Send a command the signal that it waits for
    Signal {
        #[command(flatten)]
        record: Name,
        /// The name that its handler gives to `wait_for`
        #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
        name: String,
        /// What the handler gets, as JSON or @FILE
        #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
        value: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Try a parked or abandoned command again, from its last step
    Resume(Rulings),
    /// Cancel a command and run its undos; of a completed one, drop what is yet to be enqueued
    Cancel(Rulings),
    /// Mark a completed record that is unresolved as dealt with
    Resolve(Rulings),
    /// Delete one record, so that its key can run again
    Forget(Ruling),
    /// Delete a tenant's records, in every scope
    Erase {
        /// The tenant; repeat it for each part of a composite one
        #[arg(long, required = true, allow_hyphen_values = true)]
        tenant: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete records that are past their retention, and name those that were unresolved
    Purge(Purge),
    /// Print the tenant that the HTTP layer stores for the credential on standard input
    Hash,
}

#[derive(Args)]
pub(crate) struct Ruling {
    #[command(flatten)]
    pub(crate) name: Name,
    #[command(flatten)]
    pub(crate) consent: Consent,
}

#[derive(Args)]
pub(crate) struct Rulings {
    #[command(flatten)]
    pub(crate) selection: Selection,
    #[command(flatten)]
    pub(crate) consent: Consent,
}

#[derive(Args)]
pub(crate) struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Act even under a live lease, or where an effect may be repeated or left as it is
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(Args)]
pub(crate) struct Purge {
    /// Do not ask first
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// How many records one statement deletes
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub(crate) batch_size: u32,
    /// Show no progress bar, which spares reading the whole table for its length
    #[arg(long)]
    pub(crate) no_progress: bool,
}
