//! The conformance suite on every server, and on every set-up that we say works.

use idempotency_sqlx::{MySqlStore, PostgresStore, SqliteStore};

fn url(name: &str) -> String {
    std::env::var(format!("IDEMPOTENCY_TEST_{name}_URL")).expect("run tests/run")
}

mod sqlite {
    use super::*;
    idempotency_conformance::suite!(
        SqliteStore::connect(&format!(
            "sqlite://{}/c.db",
            tempfile::tempdir().unwrap().keep().display()
        ))
        .await
        .unwrap()
    );
}
mod on_postgres {
    use super::*;
    idempotency_conformance::suite!(
        #[ignore = "needs PostgreSQL: run tests/run"]
        PostgresStore::connect(&url("POSTGRES")).await.unwrap()
    );
}
mod on_mysql {
    use super::*;
    idempotency_conformance::suite!(
        #[ignore = "needs MySQL: run tests/run"]
        MySqlStore::connect(&url("MYSQL")).await.unwrap()
    );
}
mod on_mariadb {
    use super::*;
    idempotency_conformance::suite!(
        #[ignore = "needs MariaDB: run tests/run"]
        MySqlStore::connect(&url("MARIADB")).await.unwrap()
    );
}
