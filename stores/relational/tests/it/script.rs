//! A driver whose every reply comes from a test.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use idempotency::store::{Claim, Finding, Holder, State, StoredResult};
use idempotency::{Fingerprint, RecordKey};
use idempotency_relational::{
    Dialect, Driver, DriverTransaction, Fault, Isolation, Param, Placeholders, Relational,
    Reserved, Row, Session, Sql, SqlError, Statements, fingerprint_column,
};

const NOW: i64 = 1_000_000;
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// It has two versions of its schema, so that one can be old.
pub(crate) const DIALECT: Dialect = Dialect::new(
    "scripted",
    "-- name: now\nNOW",
    &["-- name: first\nFIRST", "-- name: second\nSECOND"],
    Placeholders::Anonymous,
);

pub(crate) fn claim() -> Claim {
    Claim::new(RecordKey::new("test", "a").unwrap(), Fingerprint::of_bytes("body"), HOUR, HOUR)
}

#[derive(Clone)]
pub(crate) enum Reply {
    /// No row is found or matched, or a shortcut passes the call over.
    Nothing,
    /// One is matched, or a shortcut applies.
    Done,
    Found(Cells),
    Fails(Fault),
}

#[derive(Clone, Default)]
pub(crate) struct Cells {
    pub(crate) ints: [i64; 9],
    pub(crate) fingerprint: Vec<u8>,
}

impl Cells {
    /// Another owner's record of [`claim`], whose attempt or lease ends in this many milliseconds.
    pub(crate) fn record(state: State, ends_in: i64) -> Self {
        let ints = [NOW, 0, state.code().into(), 0, 1, 0, 0, NOW + ends_in, NOW];
        Self { ints, fingerprint: fingerprint_column(&claim().fingerprint).into() }
    }

    pub(crate) fn number(number: i64) -> Self {
        Self { ints: [number; 9], ..Self::default() }
    }
}

impl Row for Cells {
    fn int(&self, column: usize) -> Result<i64, SqlError> {
        Ok(self.ints[column])
    }

    fn bytes(&self, column: usize) -> Result<Option<&[u8]>, SqlError> {
        Ok(match column {
            1 => Some(&self.fingerprint),
            3 => Some(&[7; 16]),
            10 => Some(b"test"),
            12 => Some(b"a"),
            _ => None,
        })
    }
}

/// Gives the reply to a statement, by its name and by how often it has run before.
type Script = dyn Fn(&str, usize) -> Reply + Send + Sync;

#[derive(Clone)]
pub(crate) struct Scripted {
    sql: Arc<Statements>,
    script: Arc<Script>,
    ran: Arc<Mutex<Vec<&'static str>>>,
    texts: Arc<Mutex<Vec<String>>>,
}

pub(crate) type ScriptedStore = Arc<Relational<Scripted>>;

pub(crate) fn store(
    script: impl Fn(&str, usize) -> Reply + Send + Sync + 'static,
) -> ScriptedStore {
    store_in(DIALECT, script)
}

pub(crate) fn store_in(
    dialect: Dialect,
    script: impl Fn(&str, usize) -> Reply + Send + Sync + 'static,
) -> ScriptedStore {
    let sql = Arc::new(Statements::new(dialect, "keys".parse().unwrap()));
    let (script, ran, texts) = (Arc::new(script), Arc::default(), Arc::default());
    Arc::new(Relational::new(Scripted { sql, script, ran, texts }))
}

impl Scripted {
    /// The statements so far, without the shortcuts.
    pub(crate) fn ran(&self) -> Vec<&'static str> {
        self.ran.lock().unwrap().clone()
    }

    /// Every text that was bound.
    pub(crate) fn texts(&self) -> Vec<String> {
        self.texts.lock().unwrap().clone()
    }

    async fn run(&self, sql: &Sql, params: &[Param<'_>]) -> Result<Option<Cells>, SqlError> {
        // As on a network, other calls go on meanwhile.
        tokio::task::yield_now().await;
        let known = self.sql.all().find(|(_, known)| known.text() == sql.text());
        let name = known.map_or("migration", |(name, _)| name);
        let before = self.ran().iter().filter(|ran| **ran == name).count();
        self.ran.lock().unwrap().push(name);
        for param in params {
            if let Param::Text(Some(text)) = param {
                self.texts.lock().unwrap().push((*text).to_owned());
            }
        }
        self.reply(name, before)
    }

    fn reply(&self, name: &str, before: usize) -> Result<Option<Cells>, SqlError> {
        match (self.script)(name, before) {
            Reply::Nothing => Ok(None),
            Reply::Done => Ok(Some(Cells::default())),
            Reply::Found(cells) => Ok(Some(cells)),
            Reply::Fails(fault) => Err(SqlError::new(fault, "as scripted")),
        }
    }
}

impl Driver for Scripted {
    type Session<'a> = Self;
    type Transaction = Self;

    fn statements(&self) -> &Statements {
        &self.sql
    }

    fn session(&self) -> Self {
        self.clone()
    }

    async fn begin(&self, _: Isolation, _: Duration) -> Result<Self, SqlError> {
        Ok(self.clone())
    }

    async fn check(&self) -> Result<Vec<Finding>, SqlError> {
        Ok(Vec::new())
    }
}

impl Session for Scripted {
    type Row = Cells;

    async fn execute(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<u64, SqlError> {
        Ok(self.run(sql, params).await?.is_some().into())
    }

    async fn query(&mut self, sql: &Sql, params: &[Param<'_>]) -> Result<Vec<Cells>, SqlError> {
        Ok(self.run(sql, params).await?.into_iter().collect())
    }

    async fn reserve(&mut self, _: &Claim) -> Result<Reserved, SqlError> {
        Ok(self.reply("reserve", 0)?.map_or(Reserved::Undecided, |_| Reserved::Inserted))
    }

    async fn try_transition(
        &mut self,
        _: &Holder,
        _: State,
        _: Duration,
        _: Option<&StoredResult>,
    ) -> Result<bool, SqlError> {
        Ok(self.reply("try_transition", 0)?.is_some())
    }
}

impl DriverTransaction for Scripted {
    async fn check_is_whole(&mut self) -> Result<(), SqlError> {
        Ok(())
    }

    async fn commit(self) -> Result<(), SqlError> {
        Ok(())
    }

    async fn rollback(self) -> Result<(), SqlError> {
        Ok(())
    }
}
