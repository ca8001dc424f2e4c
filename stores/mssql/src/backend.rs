//! tiberius as the backend of a pooled store.

use idempotency::store::{Severity, StoreError};
use idempotency_relational::pooled::{Backend, Ending, Mode, ServerUrl};
use idempotency_relational::{
    Dialect, Fault, Isolation, Param, Placeholders, Rule, Sql, SqlError, Statements,
};

use crate::error::classify;
use crate::pool::{Client, Connection, Manager, RESET};
use crate::statement::{self, TdsRow, number, rows};

const BEGIN: &str = include_str!("../sql/begin.sql");
const IS_WHOLE: &str = include_str!("../sql/is_whole.sql");

#[doc(hidden)]
impl Backend for Manager {
    type Client = Client;
    type Row = TdsRow;
    type TransactionId = i64;

    const DIALECT: Dialect = {
        let mut dialect = Dialect::new(
            "mssql",
            include_str!("../sql/statements.sql"),
            &[include_str!("../sql/1_records.sql")],
            Placeholders::Numbered("@P"),
        );
        // Double quotes need QUOTED_IDENTIFIER, which sqlcmd leaves off.
        dialect.quotes = ['[', ']'];
        dialect
    };

    const RULES: &[Rule] = &[
        Rule::PRIMARY_KEY,
        Rule {
            check: "delayed_durability",
            severity: Severity::Danger,
            problem: "Commits return before they are on disk, so a crash loses the latest records.",
            fix: "Run ALTER DATABASE CURRENT SET DELAYED_DURABILITY = ALLOWED.",
        },
    ];

    const SCHEMES: &[&str] = &["mssql", "sqlserver"];

    fn from_url(url: &mut ServerUrl) -> Result<Self, StoreError> {
        crate::url::config(url).map(Self::new)
    }

    /// One batch a statement, since a batch is compiled before the tables that it makes exist.
    fn script(sql: &Statements) -> String {
        let batches = sql.migrations().flatten().map(|sql| format!("{};\nGO\n", sql.text()));
        batches.collect::<Vec<_>>().join("\n")
    }

    fn classify(error: Self::Error) -> SqlError {
        classify(error)
    }

    fn client(connection: &Connection) -> &Client {
        &connection.client
    }

    fn client_mut(connection: &mut Connection) -> &mut Client {
        &mut connection.client
    }

    /// A write ends by selecting its count. A migration does not, and nothing reads its count.
    async fn execute(
        connection: &mut Connection,
        _: Mode,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<u64, SqlError> {
        let rows = statement::query(&mut connection.client, sql.text(), params).await?;
        if rows.is_empty() { Ok(0) } else { number(&rows).map(i64::unsigned_abs) }
    }

    async fn query(
        connection: &mut Connection,
        _: Mode,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<Vec<TdsRow>, SqlError> {
        statement::query(&mut connection.client, sql.text(), params).await
    }

    async fn begin(connection: &mut Connection, isolation: Isolation) -> Result<i64, SqlError> {
        let level = isolation.sql().unwrap_or("READ COMMITTED");
        // A plain batch, since sp_executesql would undo the settings and refuse the open transaction.
        let batch = format!("SET TRANSACTION ISOLATION LEVEL {level};\n{BEGIN}");
        number(&rows(connection.client.simple_query(batch).await).await?)
    }

    async fn check_is_whole(connection: &mut Connection, id: &i64) -> Result<(), SqlError> {
        let answer = statement::query(&mut connection.client, IS_WHOLE, &[Param::Int(*id)]).await?;
        match number(&answer)? {
            1 => Ok(()),
            _ => Err(SqlError::new(
                Fault::Conflict,
                "the transaction cannot commit: the server rolled it back, as after a deadlock, \
                 or a statement in it ended it or left another open",
            )),
        }
    }

    async fn end(connection: &mut Connection, ending: Ending) -> Result<(), SqlError> {
        let batch = match ending {
            Ending::Commit => &format!("COMMIT TRANSACTION;\n{RESET}"),
            Ending::Rollback => RESET,
        };
        connection.reset_with(batch).await.map(drop).map_err(classify)
    }
}
