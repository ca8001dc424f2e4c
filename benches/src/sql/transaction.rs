//! A business transaction on PostgreSQL, with its record and without.

use std::sync::Arc;

use anyhow::{Result, ensure};
use idempotency::{
    Claimed, Context, Handler, Idempotency, IdempotencyError, Mediator, Operation,
    store::StoreError,
};
use idempotency_stores::PostgresStore;
use sqlx::{PgConnection, query, raw_sql};

use crate::charge::{Charge, Receipt};
use crate::contender::Contender;
use crate::measure::{Bench, Load, Side, runtime};
use crate::report::Target;
use crate::server;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS accounts (id bigint PRIMARY KEY, balance bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS postings (
        id bigserial PRIMARY KEY, account bigint NOT NULL, cents bigint NOT NULL, reference text NOT NULL
    );
    INSERT INTO accounts SELECT generate_series(0, 9999), 0 ON CONFLICT DO NOTHING";

/// Adds the rows, for one caller and for one on each connection of the pool.
pub fn compare(bench: &mut Bench) -> Result<()> {
    let books = runtime().block_on(Books::open(&server("postgres")?))?;
    let unguarded = Arc::new(Unguarded(books.clone()));
    let (callers, handlers) = (Arc::new(InCallers::new(&books)), Arc::new(InHandlers::new(&books)));
    for load in [1, 10].map(Load::fresh) {
        for (owner, ours, target) in [
            ("Caller's", Side::on_server(load, &callers), Target::Rate(0.6)),
            ("Handler's", Side::on_server(load, &handlers), Target::None),
        ] {
            let rival = ("no guard", Side::on_server(load, &unguarded), target);
            bench.compare(&format!("{owner} transaction, {load}"), ours, vec![rival])?;
        }
    }
    Ok(())
}

/// The business's tables, in the store's database.
#[derive(Clone)]
pub(crate) struct Books(PostgresStore);

impl Books {
    pub(crate) async fn open(url: &str) -> Result<Self> {
        let store = PostgresStore::connect(url).await?;
        raw_sql(SCHEMA).execute(store.pool()).await?;
        Ok(Self(store))
    }
}

/// Changes a balance and writes a posting. Charges in flight together have different accounts.
async fn post(connection: &mut PgConnection, charge: &Charge) -> Result<Receipt> {
    let cents = i64::try_from(charge.cents)?;
    let account = cents % 10_000;
    let debit = query("UPDATE accounts SET balance = balance - $1 WHERE id = $2");
    let debited = debit.bind(cents).bind(account).execute(&mut *connection).await?;
    ensure!(debited.rows_affected() == 1, "there is no account {account}");
    let posting = query("INSERT INTO postings (account, cents, reference) VALUES ($1, $2, $3)");
    posting.bind(account).bind(cents).bind(&charge.key).execute(connection).await?;
    Ok(Receipt::new(charge.cents, charge.delivery))
}

pub(crate) struct Unguarded(pub(crate) Books);

impl Contender for Unguarded {
    const IS_GUARDED: bool = false;

    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        let Self(Books(store)) = self;
        let mut transaction = store.pool().begin().await?;
        let receipt = post(&mut transaction, &charge).await?;
        transaction.commit().await?;
        Ok(receipt)
    }
}

/// Claims and completes inside a transaction that the caller begins and commits.
pub(crate) struct InCallers(PostgresStore, Idempotency);

impl InCallers {
    pub(crate) fn new(Books(store): &Books) -> Self {
        Self(store.clone(), Idempotency::new(store.clone()))
    }
}

impl Contender for InCallers {
    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        let Self(store, engine) = self;
        let mut transaction = store.pool().begin().await?;
        match store.claim_in(&mut transaction, engine, Operation::of(&charge)?).await? {
            Claimed::Replayed(receipt) => Ok(receipt),
            Claimed::Acquired(lease) => {
                let receipt = post(&mut transaction, &charge).await?;
                store.complete_in(transaction, lease, &receipt).await?.commit().await?;
                Ok(receipt)
            }
        }
    }
}

/// Sends to a handler that asks for the shared transaction.
pub(crate) struct InHandlers(Mediator<Books>);

impl InHandlers {
    pub(crate) fn new(books: &Books) -> Self {
        Self(Mediator::new(books.clone(), Idempotency::new(books.0.clone())))
    }
}

impl Handler<Charge> for Books {
    async fn handle(&self, charge: Charge, cx: &mut Context) -> Result<Receipt, IdempotencyError> {
        let mut transaction = self.0.transaction(cx).await?;
        Ok(post(&mut transaction, &charge).await.map_err(StoreError::permanent)?)
    }
}

impl Contender for InHandlers {
    async fn deliver(&self, charge: Charge) -> Result<Receipt> {
        Ok(self.0.send(charge).await?)
    }
}
