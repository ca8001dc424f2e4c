//! What differs between sqlx's databases, beyond their SQL.

/// A sqlx database that has a store: `Postgres`, `MySql` or `Sqlite`.
///
/// It is sealed, and only a bound: what it inherits beyond `sqlx::Database` is not API.
pub trait Database: sealed::Backend {}

impl<DB: sealed::Backend> Database for DB {}

pub(crate) use sealed::{Backend, Statement};

mod sealed {
    use std::sync::Arc;
    use std::time::Duration;

    use idempotency::store::{Claim, Finding, Holder, State, StoredResult};
    use idempotency_relational::{
        Dialect, Fault, Isolation, Param, Reserved, Sql, SqlError, Statements,
    };
    use sqlx::Connection;
    use sqlx::error::DatabaseError;
    use sqlx::pool::PoolOptions;

    use crate::connections::Connections;

    type Options<DB> = <<DB as sqlx::Database>::Connection as Connection>::Options;

    /// sqlx's own calls, which generic code can make only under a page of bounds.
    pub trait Statement: sqlx::Database {
        fn execute(
            connection: &mut Self::Connection,
            sql: &Sql,
            params: &[Param<'_>],
        ) -> impl Future<Output = sqlx::Result<u64>> + Send;

        fn query(
            connection: &mut Self::Connection,
            sql: &Sql,
            params: &[Param<'_>],
        ) -> impl Future<Output = sqlx::Result<Vec<Self::Row>>> + Send;

        fn int(row: &Self::Row, column: usize) -> sqlx::Result<i64>;

        fn bytes(row: &Self::Row, column: usize) -> sqlx::Result<Option<&[u8]>>;
    }

    pub trait Backend: Statement {
        const DIALECT: Dialect;

        /// The schemes of its URLs.
        const SCHEMES: &[&str];

        /// Whether the database runs in this process. A dropped call then finishes by itself, and
        /// closing its connection could lose a database that is in memory.
        const IS_EMBEDDED: bool = false;

        /// Whether a handler's statements commit by themselves once its transaction has ended.
        const LEAKS: bool = false;

        /// What a store keeps for [`reserve`](Self::reserve) and its kin.
        type Shortcuts: Send + Sync;

        /// What an open transaction keeps.
        type Watch: Send;

        fn classify(error: &dyn DatabaseError) -> Fault;

        /// The settings of a pool that the store makes for itself.
        fn configure(
            options: Options<Self>,
            pool: PoolOptions<Self>,
            _may_create: bool,
        ) -> (Options<Self>, PoolOptions<Self>) {
            (options, pool)
        }

        fn check(
            connection: &mut Self::Connection,
            sql: &Statements,
        ) -> impl Future<Output = Result<Vec<Finding>, SqlError>> + Send;

        /// The text that begins a handler's transaction.
        fn begin_sql(isolation: Isolation, idle_limit: Duration) -> String;

        /// Runs between the start of the transaction and the handler's first statement.
        fn watch(
            connection: &mut Self::Connection,
        ) -> impl Future<Output = sqlx::Result<Self::Watch>> + Send;

        /// Whether the connection is still in the transaction that `begin_sql` began. A refusal
        /// also means that it is not.
        fn is_whole(
            connection: &mut Self::Connection,
        ) -> impl Future<Output = sqlx::Result<bool>> + Send;

        /// Undoes what `begin_sql` did to the session.
        fn restore(_: &mut Self::Connection) -> impl Future<Output = sqlx::Result<()>> + Send {
            async { Ok(()) }
        }

        fn shortcuts(connections: &Arc<Connections<Self>>, sql: &Statements) -> Self::Shortcuts;

        /// `Session::reserve`, on the caller's connection if there is one.
        fn reserve(
            _: &Self::Shortcuts,
            _: Option<&mut Self::Connection>,
            _: &Claim,
        ) -> impl Future<Output = Result<Reserved, SqlError>> + Send {
            async { Ok(Reserved::Undecided) }
        }

        /// `Session::try_transition`.
        fn try_transition(
            _: &Self::Shortcuts,
            _: &Holder,
            _: State,
            _ends_in: Duration,
            _: Option<&StoredResult>,
        ) -> impl Future<Output = Result<bool, SqlError>> + Send {
            async { Ok(false) }
        }
    }
}

/// Implements [`Statement`] for a database. `$text` makes the value to bind for a text.
macro_rules! statement {
    ($db:ty, $text:expr) => {
        const _: () = {
            use idempotency_relational::{Param, Sql};
            use sqlx::{AssertSqlSafe, Database, Row};

            type Query = sqlx::query::Query<'static, $db, <$db as Database>::Arguments>;

            fn bound(sql: &Sql, params: &[Param<'_>]) -> Query {
                let query = sqlx::query(AssertSqlSafe(sql.text().clone()));
                params.iter().fold(query, |query, param| match *param {
                    Param::Int(int) => query.bind(int),
                    Param::Bytes(bytes) => query.bind(bytes),
                    Param::Blob(blob) => query.bind(blob),
                    Param::Text(text) => query.bind(text.map($text)),
                })
            }

            impl $crate::backend::Statement for $db {
                async fn execute(
                    connection: &mut Self::Connection,
                    sql: &Sql,
                    params: &[Param<'_>],
                ) -> sqlx::Result<u64> {
                    let done = match params {
                        // DDL, which is not worth preparing.
                        [] => {
                            sqlx::Executor::execute(connection, AssertSqlSafe(sql.text().clone()))
                                .await?
                        }
                        _ => bound(sql, params).execute(connection).await?,
                    };
                    Ok(done.rows_affected())
                }

                async fn query(
                    connection: &mut Self::Connection,
                    sql: &Sql,
                    params: &[Param<'_>],
                ) -> sqlx::Result<Vec<Self::Row>> {
                    bound(sql, params).fetch_all(connection).await
                }

                // Unchecked, because the columns are integers of several widths, and text or binary.
                fn int(row: &Self::Row, column: usize) -> sqlx::Result<i64> {
                    row.try_get_unchecked(column)
                }

                fn bytes(row: &Self::Row, column: usize) -> sqlx::Result<Option<&[u8]>> {
                    row.try_get_unchecked(column)
                }
            }
        };
    };
}

pub(crate) use statement;
