//! An application as a user would write it, which takes its commands from standard input.

use std::sync::Arc;

use idempotency::{
    Claimed, Context, Handler, Idempotency, IdempotencyError, IdempotentRequest, Mediator,
    Operation, Origin, Store,
};
use idempotency_redis::RedisStore;
use idempotency_sqlx::SqlxStore;
use idempotency_tests::Db;
use sqlx::{MySql, Postgres, Sqlite};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::time::sleep;

use crate::messages::{Event, LEASE, MAX_RUN_TIME, Mode, Order, Reply, Run, STORE_TIMEOUT, SendId};
use crate::{Kind, unfenced};

#[derive(IdempotentRequest)]
#[idempotency(scope = "faults.pay", output = SendId, error = Error)]
struct Pay {
    #[idempotency(key)]
    key: u32,
    #[idempotency(skip)]
    order: Order,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("handler")]
    Handler,
    #[error("sql")]
    Sql(#[from] sqlx::Error),
    #[error("commit")]
    Commit,
    #[error("{}", .0.code())]
    Idempotency(#[from] IdempotencyError),
}

pub(crate) async fn serve(kind: Kind, url: &str, is_unfenced: bool) {
    match kind {
        Kind::Sqlite => serve_sql::<Sqlite>(url, is_unfenced).await,
        Kind::Postgres => serve_sql::<Postgres>(url, is_unfenced).await,
        Kind::Mysql | Kind::Mariadb => serve_sql::<MySql>(url, is_unfenced).await,
        Kind::Redis => {
            let Ok(store) = RedisStore::connect(url).await else { return };
            let store: Arc<dyn Store> =
                if is_unfenced { Arc::new(unfenced::Unfenced(store)) } else { Arc::new(store) };
            let mediator = Mediator::new(Gateway, engine(store));
            take_orders(|order| send(mediator.clone(), order)).await;
        }
    }
}

async fn serve_sql<DB: Db>(url: &str, is_unfenced: bool) {
    // The server may be down. The crew then starts another worker, as a supervisor would.
    let Ok(store) = SqlxStore::<DB>::open(url).await else { return };
    let bank = Bank { engine: engine(Arc::new(store.clone())), store, is_unfenced };
    let engine = bank.engine.clone();
    let mediator = Mediator::new(bank, engine);
    take_orders(|order| {
        let mediator = mediator.clone();
        async move {
            match order.mode {
                Mode::Handler if !is_unfenced => send(mediator, order).await,
                Mode::Caller if !is_unfenced => mediator.handlers().in_own_transaction(order).await,
                _ => mediator.handlers().by_hand(order).await,
            }
        }
    })
    .await;
}

fn engine(store: Arc<dyn Store>) -> Idempotency {
    let builder = Idempotency::builder(store).lease(LEASE).store_timeout(STORE_TIMEOUT);
    builder.max_run_time(MAX_RUN_TIME).build().expect("valid settings")
}

async fn take_orders<F>(carry_out: impl Fn(Order) -> F)
where
    F: Future<Output = Result<Reply, Error>> + Send + 'static,
{
    tell(&Event::Ready);
    let mut lines = BufReader::new(stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let order: Order = serde_json::from_str(&line).expect("an order");
        let reply = carry_out(order);
        tokio::spawn(async move {
            tell(&Event::Replied(order.send, reply.await.unwrap_or_else(Reply::from)));
        });
    }
}

fn tell(event: &Event) {
    println!("{}", serde_json::to_string(event).expect("plain data"));
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        use IdempotencyError::{LeaseLost, OutcomeUnknown};
        match error {
            Error::Commit | Error::Idempotency(LeaseLost { .. } | OutcomeUnknown { .. }) => {
                Self::InDoubt(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

async fn send<H: Handler<Pay>>(mediator: Mediator<H>, order: Order) -> Result<Reply, Error> {
    let mut cx = Context::new();
    let result = mediator.send_with(Pay { key: order.key, order }, &mut cx).await?;
    Ok(match cx.origin() {
        Some(Origin::Fresh) if result == order.send => Reply::Fresh,
        Some(Origin::Unrecorded) => Reply::Unrecorded,
        _ => Reply::Replayed(result),
    })
}

/// Its effect is outside the store, and nothing undoes it.
struct Gateway;

impl Handler<Pay> for Gateway {
    async fn handle(&self, Pay { order, .. }: Pay, cx: &mut Context) -> Result<SendId, Error> {
        sleep(order.work[0]).await;
        if order.fails {
            return Err(Error::Handler);
        }
        let run = Run { attempt: cx.attempt(), is_recovering: cx.is_recovering() };
        tell(&Event::Effect(order.send, run));
        sleep(order.work[1]).await;
        Ok(order.send)
    }
}

/// Its effect is a row in a table with no constraint, so only the library prevents a second.
struct Bank<DB: Db> {
    store: SqlxStore<DB>,
    engine: Idempotency,
    is_unfenced: bool,
}

impl<DB: Db> Handler<Pay> for Bank<DB> {
    async fn handle(&self, Pay { order, .. }: Pay, cx: &mut Context) -> Result<SendId, Error> {
        sleep(order.work[0]).await;
        pay::<DB>(&mut *self.store.transaction(cx).await?, order).await?;
        Ok(order.send)
    }
}

impl<DB: Db> Bank<DB> {
    async fn in_own_transaction(&self, order: Order) -> Result<Reply, Error> {
        let operation = Operation::of(&Pay { key: order.key, order })?;
        let mut tx = self.begin().await?;
        let lease = match self.store.claim_in(&mut tx, &self.engine, operation).await? {
            Claimed::Acquired(lease) => lease,
            Claimed::Replayed(result) => return Ok(Reply::Replayed(result)),
        };
        pay::<DB>(&mut tx, order).await?;
        commit(self.store.complete_in(tx, lease, &order.send).await?).await
    }

    async fn by_hand(&self, order: Order) -> Result<Reply, Error> {
        let operation = Operation::of(&Pay { key: order.key, order })?;
        let lease = match self.engine.claim(operation).await? {
            Claimed::Acquired(lease) => lease,
            Claimed::Replayed(result) => return Ok(Reply::Replayed(result)),
        };
        lease.keep_alive(sleep(order.work[0])).await?;
        let mut tx = self.begin().await?;
        pay::<DB>(&mut tx, order).await?;
        if self.is_unfenced {
            unfenced::complete_in(&self.store, &mut tx, lease, order.send).await?;
            return commit(tx).await;
        }
        commit(self.store.complete_in(tx, lease, &order.send).await?).await
    }

    async fn begin(&self) -> sqlx::Result<sqlx::Transaction<'static, DB>> {
        let begin = if self.store.kind() == "sqlite" { "BEGIN IMMEDIATE" } else { "BEGIN" };
        self.store.pool().begin_with(begin).await
    }
}

async fn pay<DB: Db>(connection: &mut DB::Connection, order: Order) -> Result<(), Error> {
    DB::run(connection, format!("INSERT INTO payments VALUES ({})", order.send)).await?;
    sleep(order.work[1]).await;
    if order.fails { Err(Error::Handler) } else { Ok(()) }
}

async fn commit<DB: Db>(tx: sqlx::Transaction<'_, DB>) -> Result<Reply, Error> {
    tx.commit().await.map(|()| Reply::Fresh).map_err(|_| Error::Commit)
}
