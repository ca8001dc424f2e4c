use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Executor, MySql, Postgres, Row, Sqlite};

/// Plain SQL on any of the databases, without the bounds that sqlx asks of generic code.
pub trait Db: idempotency_sqlx::Database {
    /// Runs `sql`, and gives the integer in the first column of each row.
    fn run(connection: &mut Self::Connection, sql: String)
    -> BoxFuture<'_, sqlx::Result<Vec<i64>>>;
}

macro_rules! db {
    ($($db:ty),*) => {$(
        impl Db for $db {
            fn run(
                connection: &mut Self::Connection,
                sql: String,
            ) -> BoxFuture<'_, sqlx::Result<Vec<i64>>> {
                Box::pin(async move {
                    let rows = connection.fetch_all(AssertSqlSafe(sql)).await?;
                    rows.iter().map(|row| row.try_get_unchecked(0)).collect()
                })
            }
        }
    )*};
}

db!(Postgres, MySql, Sqlite);
