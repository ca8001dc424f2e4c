use std::fmt;
use std::sync::Arc;

use idempotency::store::{Store, StoreError, transaction};
use idempotency::{Claimed, Context, Idempotency, IdempotencyError, Lease, Operation};
use idempotency_relational::{Isolation, Relational, Statements, Table, delegate_store};
use sqlx::{Pool, Transaction};

use crate::driver::SqlxDriver;
use crate::transaction::depth;
use crate::{Database, SharedTransaction, connect};

/// A store in a table of a SQL database. Clones share their pool, and are the same store.
pub struct SqlxStore<DB: Database>(Arc<Relational<SqlxDriver<DB>>>);

delegate_store!(SqlxStore<DB>, DB: Database);

impl<DB: Database> SqlxStore<DB> {
    /// Connects with a pool of 10, and creates or upgrades the schema.
    ///
    /// The URL is sqlx's, with one more parameter: `table=name` or `table=schema.name`. A missing
    /// SQLite file is created. On a current schema this needs no right to run DDL.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let (pool, table) = connect::pool(url, true).await?;
        let store = Self::with_table(pool, table);
        store.migrate().await?;
        Ok(store)
    }

    /// Like [`connect`](Self::connect), but it creates nothing, and fails unless the schema is
    /// current.
    pub async fn open(url: &str) -> Result<Self, StoreError> {
        let (pool, table) = connect::pool(url, false).await?;
        let store = Self::with_table(pool, table);
        store.0.check_schema().await?;
        Ok(store)
    }

    /// A store on your own pool, in the table `idempotency_records`.
    ///
    /// It does not touch the database, so call [`Store::migrate`] or [`Store::check`] at start-up.
    pub fn new(pool: Pool<DB>) -> Self {
        Self::with_table(pool, Table::default())
    }

    /// Like [`new`](Self::new), in another table.
    pub fn with_table(pool: Pool<DB>, table: Table) -> Self {
        Self(Arc::new(Relational::new(SqlxDriver::new(pool, table))))
    }

    /// The SQL that [`Store::migrate`] runs on an empty database, for teams that run their own DDL.
    pub fn schema_sql(table: Table) -> String {
        Statements::new(DB::DIALECT, table).schema_sql()
    }

    /// The pool, which your own queries can share.
    pub fn pool(&self) -> &Pool<DB> {
        self.0.driver().connections.pool()
    }

    /// The transaction that commits together with the record of the request that `cx` belongs to.
    ///
    /// The first call begins it, and later ones return it. When the handler returns `Ok`, the
    /// library completes the record in it and commits; on anything else it rolls back. Never send
    /// `COMMIT` yourself, nor DDL on MySQL, which commits by itself.
    ///
    /// # Errors
    ///
    /// `LeaseLost` if the key was taken over. `Store` if the database fails, if this is not the
    /// store that guards the request, or if the value from an earlier call is still alive.
    pub async fn transaction(
        &self,
        cx: &Context,
    ) -> Result<SharedTransaction<DB>, IdempotencyError> {
        self.transaction_at(cx, Isolation::Default).await
    }

    /// Like [`transaction`](Self::transaction), at an isolation level of your choice.
    pub async fn transaction_at(
        &self,
        cx: &Context,
        isolation: Isolation,
    ) -> Result<SharedTransaction<DB>, IdempotencyError> {
        self.0.transaction(cx, isolation).await.map(SharedTransaction)
    }

    /// Claims a key inside your own transaction, which must be on this store's database.
    ///
    /// Do the work, call [`complete_in`](Self::complete_in), and commit. A rollback or a crash
    /// leaves no record and no lease to wait out. After an error, roll back.
    pub async fn claim_in<T, E: From<IdempotencyError>>(
        &self,
        transaction: &mut Transaction<'_, DB>,
        idempotency: &Idempotency,
        operation: Operation<T, E>,
    ) -> Result<Claimed<T, E>, E> {
        let mut enlisted = self.0.enlist(self.0.driver().borrowing(transaction));
        transaction::claim_in(idempotency, &mut enlisted, operation).await
    }

    /// Completes a key inside your own transaction, and hands the transaction back to commit.
    ///
    /// The lease is from [`claim_in`](Self::claim_in) or from [`Idempotency::claim`]. If it was
    /// lost, the transaction is dropped, so its writes cannot commit. A savepoint is refused,
    /// since dropping it would leave the writes before it free to commit.
    pub async fn complete_in<'c, T, E>(
        &self,
        mut transaction: Transaction<'c, DB>,
        lease: Lease<T, E>,
        output: &T,
    ) -> Result<Transaction<'c, DB>, IdempotencyError> {
        if depth::<DB>(&mut transaction).await.map_err(StoreError::from)? > 1 {
            let refusal = "`complete_in` takes the outermost transaction, and not a savepoint";
            return Err(StoreError::misuse(refusal).into());
        }
        let mut enlisted = self.0.enlist(self.0.driver().borrowing(&mut transaction));
        transaction::complete_in(lease, &mut enlisted, output).await?;
        Ok(transaction)
    }
}

impl<DB: Database> Clone for SqlxStore<DB> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<DB: Database> fmt::Debug for SqlxStore<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqlxStore").field(&self.0).finish()
    }
}
