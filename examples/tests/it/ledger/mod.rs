mod databases;
mod input;
mod streams;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use idempotency_sqlx::sqlx::{self, AssertSqlSafe, Connection, Row};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::output_of;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/commands.jsonl");

/// An empty database for one test.
struct Books {
    url: String,
    /// The server and the name, if it must be dropped there.
    on_server: Option<(String, String)>,
    folder: TempDir,
}

impl Books {
    fn in_a_file() -> Self {
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite://{}", folder.path().join("books.db").display());
        Self { url, on_server: None, folder }
    }

    fn on_server(kind: &str) -> Self {
        let variable = format!("IDEMPOTENCY_TEST_{kind}_URL");
        let server = env::var(&variable).expect(&variable);
        let name = format!("ledger_{:016x}", rand::random::<u64>());
        query(&server, &format!("CREATE DATABASE {name}"));
        let (address, options) = server.split_once('?').unwrap_or((&server, ""));
        let url = format!("{}/{name}?{options}", address.rsplit_once('/').unwrap().0);
        Self { url, on_server: Some((server, name)), folder: TempDir::new().unwrap() }
    }

    fn ledger(&self) -> Command {
        let mut ledger = Command::new(env!("CARGO_BIN_EXE_ledger"));
        ledger.args(["--store", &self.url]).current_dir(&self.folder);
        ledger
    }

    /// A ledger that will read `log` from a file.
    fn ledger_on(&self, log: impl AsRef<[u8]>) -> Command {
        fs::write(self.folder.path().join("log.jsonl"), log).unwrap();
        let mut ledger = self.ledger();
        ledger.arg("log.jsonl");
        ledger
    }

    fn apply(&self, log: impl AsRef<[u8]>) -> Vec<Value> {
        answers(&mut self.ledger_on(log))
    }

    /// How many postings there are, and how many different keys they have.
    fn rows_and_keys(&self) -> [i64; 2] {
        ["postings", "(SELECT DISTINCT tenant, id FROM postings) AS each_once"]
            .map(|rows| query(&self.url, &format!("SELECT COUNT(*) FROM {rows}"))[0])
    }
}

impl Drop for Books {
    fn drop(&mut self) {
        if let Some((server, name)) = self.on_server.take().filter(|_| !std::thread::panicking()) {
            query(&server, &format!("DROP DATABASE {name}"));
        }
    }
}

/// A ledger that is fed one line at a time.
struct Conversation {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Conversation {
    fn with(books: &Books) -> Self {
        let mut ledger = books.ledger();
        ledger.arg("-").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = ledger.spawn().unwrap();
        Self { answers: BufReader::new(process.stdout.take().unwrap()), process }
    }

    /// The answer, or `None` if the ledger ended without one.
    fn say(&mut self, line: &str) -> Option<Value> {
        self.process.stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap();
        (&mut self.answers).lines().next().map(|answer| parse(&answer.unwrap()))
    }
}

/// Runs a statement, and returns the numbers in its first column.
#[tokio::main(flavor = "current_thread")]
async fn query(url: &str, sql: &str) -> Vec<i64> {
    macro_rules! on {
        ($connection:ty) => {{
            let mut connection = <$connection>::connect(url).await.unwrap();
            let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            rows.iter().map(|row| row.get::<i64, _>(0)).collect()
        }};
    }
    match url.split(':').next() {
        Some("sqlite") => on!(sqlx::SqliteConnection),
        Some("postgres" | "postgresql") => on!(sqlx::PgConnection),
        _ => on!(sqlx::MySqlConnection),
    }
}

/// A valid line, with its line feed.
fn command(id: impl ToString) -> String {
    let id = id.to_string();
    json!({"id": id, "tenant": "acme", "account": "cash", "amount": 5, "currency": "USD"})
        .to_string()
        + "\n"
}

fn parse(answer: &str) -> Value {
    serde_json::from_str(answer).unwrap()
}

fn answers(ledger: &mut Command) -> Vec<Value> {
    output_of(ledger).lines().map(parse).collect()
}

fn outcomes(answers: &[Value]) -> String {
    let outcomes: Vec<_> = answers.iter().filter_map(|answer| answer["outcome"].as_str()).collect();
    outcomes.join(" ")
}
