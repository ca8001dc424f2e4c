use idempotency::store::StoreError;

use crate::scheme::Kind;

/// The SQL that [`connect`](crate::connect) runs on an empty database, for teams that run their
/// own DDL.
///
/// A dialect is named as its URL scheme is, such as `postgres`. `table` is `name` or `schema.name`,
/// and by default `idempotency_records`.
#[allow(unused_macros, unused_variables, reason = "every driver is optional")]
pub fn schema_sql(dialect: &str, table: Option<&str>) -> Result<String, StoreError> {
    macro_rules! sql {
        ($store:ty) => {
            Ok(<$store>::schema_sql(table.map(str::parse).transpose()?.unwrap_or_default()))
        };
    }
    match Kind::of(&format!("{dialect}:")) {
        #[cfg(feature = "sqlite")]
        Ok(Kind::Sqlite) => sql!(crate::SqliteStore),
        #[cfg(feature = "postgres")]
        Ok(Kind::Postgres) => sql!(crate::PostgresStore),
        #[cfg(feature = "mysql")]
        Ok(Kind::MySql) => sql!(crate::MySqlStore),
        #[cfg(feature = "mssql")]
        Ok(Kind::Mssql) => sql!(crate::MssqlStore),
        #[cfg(feature = "oracle")]
        Ok(Kind::Oracle) => sql!(crate::OracleStore),
        Ok(Kind::Memory | Kind::Redis) => Err(StoreError::permanent("that store has no schema")),
        #[allow(unreachable_patterns, reason = "every feature may be on")]
        Ok(disabled) => Err(disabled.missing_feature()),
        Err(_) => Err(StoreError::permanent(
            "unknown dialect; name it as its URL scheme, such as `postgres`, `mysql` or `sqlite`",
        )),
    }
}
