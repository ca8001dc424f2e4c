//! The `oracle` crate as the backend of a pooled store.

use idempotency::store::StoreError;
use idempotency_relational::pooled::{Backend, Ending, Mode, ServerUrl};
use idempotency_relational::{
    Dialect, Fault, Isolation, Param, Placeholders, Rule, Sql, SqlError, Statements,
};
use oracle::sql_type::OracleType;

use crate::error::classify;
use crate::pool::{Client, Connection, Manager};
use crate::statement::{Statement, Values};

const TRANSACTION_ID: &str = include_str!("../sql/transaction_id.sql");

#[doc(hidden)]
impl Backend for Manager {
    type Client = Client;
    type Row = Values;
    type TransactionId = Option<String>;

    const DIALECT: Dialect = {
        let mut dialect = Dialect::new(
            "oracle",
            include_str!("../sql/statements.sql"),
            &[include_str!("../sql/1_records.sql")],
            // SQL binds by the place of each placeholder, whatever its name.
            Placeholders::Sequential(":p"),
        );
        dialect.upper_case = true;
        dialect
    };

    /// Durability and isolation need no check, since each connection sets its own.
    const RULES: &[Rule] = &[Rule {
        problem: "The table has no enabled, immediate primary key on `id`, which is what picks one of two \
         racing claims.",
        fix: "Delete any duplicate rows, then add PRIMARY KEY (id). If the table's name is a synonym, \
         give the store the table itself, as `schema.name`.",
        ..Rule::PRIMARY_KEY
    }];

    const SCHEMES: &[&str] = &["oracle"];

    fn from_url(url: &mut ServerUrl) -> Result<Self, StoreError> {
        crate::url::manager(url)
    }

    fn script(sql: &Statements) -> String {
        sql.schema_sql() + "\nCOMMIT;\n"
    }

    fn classify(error: Self::Error) -> SqlError {
        classify(error)
    }

    fn client(connection: &Connection) -> &Client {
        &connection.0
    }

    fn client_mut(connection: &mut Connection) -> &mut Client {
        &mut connection.0
    }

    async fn execute(
        connection: &mut Connection,
        mode: Mode,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<u64, SqlError> {
        let statement = Statement::new(sql, params);
        run(connection, move |db| match (statement.execute(db), mode) {
            (rows, Mode::InTransaction) => rows,
            (Ok(rows), Mode::Alone) => db.commit().map(|()| rows).or_else(|error| undo(db, error)),
            (Err(error), Mode::Alone) => undo(db, error),
        })
        .await
    }

    async fn query(
        connection: &mut Connection,
        mode: Mode,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<Vec<Values>, SqlError> {
        let statement = Statement::new(sql, params).for_query();
        let must_end = mode == Mode::Alone && statement.locks_rows();
        run(connection, move |db| match statement.query(db) {
            Ok(rows) if must_end => db.rollback().map(|()| rows),
            Err(error) if must_end => undo(db, error),
            rows => rows,
        })
        .await
    }

    async fn begin(
        connection: &mut Connection,
        isolation: Isolation,
    ) -> Result<Option<String>, SqlError> {
        // Oracle has no REPEATABLE READ, and the next level up gives it.
        let set_level = match isolation {
            Isolation::Default | Isolation::ReadCommitted => {
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
            }
            _ => "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        };
        run(connection, move |db| db.execute(set_level, &[]).and_then(|_| transaction_id(db, true)))
            .await
    }

    /// A deadlock undoes one statement and leaves the transaction whole, as any other error does.
    async fn check_is_whole(
        connection: &mut Connection,
        id: &Option<String>,
    ) -> Result<(), SqlError> {
        match run(connection, |db| transaction_id(db, false)).await? {
            current @ Some(_) if current == *id => Ok(()),
            _ => Err(SqlError::new(
                Fault::Permanent,
                "the transaction was ended early, by a commit, a rollback or DDL",
            )),
        }
    }

    async fn end(connection: &mut Connection, ending: Ending) -> Result<(), SqlError> {
        run(connection, move |db| match ending {
            Ending::Commit => db.commit(),
            Ending::Rollback => db.rollback(),
        })
        .await
    }
}

async fn run<T: Send + 'static>(
    connection: &mut Connection,
    work: impl FnOnce(&oracle::Connection) -> oracle::Result<T> + Send + 'static,
) -> Result<T, SqlError> {
    connection.0.run(work).await.map_err(classify)
}

/// An error undoes only its statement, and leaves the transaction open.
fn undo<T>(db: &oracle::Connection, error: oracle::Error) -> oracle::Result<T> {
    db.rollback().and(Err(error))
}

fn transaction_id(db: &oracle::Connection, is_new: bool) -> oracle::Result<Option<String>> {
    db.execute(TRANSACTION_ID, &[&OracleType::Varchar2(200), &i32::from(is_new)])?.bind_value(1)
}
