use idempotency::BoxError;

use super::Script;

impl Script for idempotency_mssql::Manager {
    const SERVER: &str = "MSSQL";

    fn drop_primary_key(table: &str) -> String {
        format!(
            "SELECT * INTO {table}_copy FROM {table}; DROP TABLE {table}; \
             EXEC sp_rename '{table}_copy', '{table}'"
        )
    }

    async fn sql(client: &mut Self::Client, sql: String) -> Result<(), BoxError> {
        client.simple_query(sql).await?.into_results().await?;
        Ok(())
    }

    async fn number(client: &mut Self::Client, sql: String) -> Result<i64, BoxError> {
        let row = client.simple_query(sql).await?.into_row().await?;
        Ok(row.and_then(|row| row.get::<i32, _>(0)).ok_or("no number")?.into())
    }
}

impl Script for idempotency_oracle::Manager {
    const SERVER: &str = "ORACLE";
    const WAITS_FOR_AN_INSERT: bool = true;

    fn drop_primary_key(table: &str) -> String {
        format!("ALTER TABLE {table} DROP PRIMARY KEY")
    }

    async fn sql(client: &mut Self::Client, sql: String) -> Result<(), BoxError> {
        Ok(client.run(move |db| db.execute(&sql, &[]).map(drop)).await?)
    }

    async fn number(client: &mut Self::Client, sql: String) -> Result<i64, BoxError> {
        Ok(client.run(move |db| db.query_row_as(&sql, &[])).await?)
    }
}
