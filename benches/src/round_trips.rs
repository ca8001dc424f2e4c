//! What goes over the wire for each send, counted by a proxy on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use idempotency_stores::{MySqlStore, PostgresStore, RedisStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use crate::contender::{Contender, Deliveries, ours};
use crate::measure::{Effort, Load, Mode, Until, drive, fill};
use crate::sql::{Baseline, Books, InCallers, InHandlers, Unguarded};
use crate::{report, server};

/// How sqlx pings: a lone `Sync` on PostgreSQL, and `COM_PING` on MySQL.
const PINGS: [&[u8]; 2] = [b"S\0\0\0\x04", b"\x01\0\0\0\x0e"];

/// Prints the table.
pub async fn report(effort: Effort) -> Result<()> {
    let mut counter = Counter { effort, tally: Arc::default(), rows: Vec::new() };
    let alone = || Load::each(&[1]);

    let url = counter.proxy("postgres").await?;
    let store = PostgresStore::connect(&url).await?;
    let baseline = Baseline::postgres(store.pool().clone()).await?;
    counter.count("PostgreSQL", ours(store), Load::each(&[1, 64])).await?;
    counter.count("PostgreSQL by hand", baseline, alone()).await?;
    let books = Books::open(&url).await?;
    counter.count("Caller's transaction", InCallers::new(&books), [Load::fresh(1)]).await?;
    counter.count("Handler's transaction", InHandlers::new(&books), [Load::fresh(1)]).await?;
    counter.count("Transaction with no guard", Unguarded(books), [Load::fresh(1)]).await?;

    let store = MySqlStore::connect(&counter.proxy("mysql").await?).await?;
    let baseline = Baseline::mysql(store.pool().clone()).await?;
    counter.count("MySQL", ours(store), alone()).await?;
    counter.count("MySQL by hand", baseline, alone()).await?;

    let store = RedisStore::connect(&counter.proxy("redis").await?).await?;
    counter.count("Redis", ours(store), alone()).await?;

    report::table("Round trips for each send", ["Work", "Requests", "Pool's pings"], counter.rows);
    Ok(())
}

#[derive(Default)]
struct Tally {
    requests: AtomicU64,
    pings: AtomicU64,
}

struct Counter {
    effort: Effort,
    tally: Arc<Tally>,
    rows: Vec<[String; 3]>,
}

impl Counter {
    /// The URL of a server by way of a new proxy.
    async fn proxy(&self, name: &str) -> Result<String> {
        let mut url = Url::parse(&server(name)?)?;
        let upstream = *url.socket_addrs(|| None)?.first().context("the server has no address")?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        url.set_port(Some(listener.local_addr()?.port())).map_err(|()| anyhow!("no host"))?;
        let tally = Arc::clone(&self.tally);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let tally = Arc::clone(&tally);
                tokio::spawn(async move {
                    relay(client, TcpStream::connect(upstream).await?, &tally).await
                });
            }
        });
        Ok(url.into())
    }

    async fn count(
        &mut self,
        name: &str,
        contender: impl Contender,
        loads: impl IntoIterator<Item = Load>,
    ) -> Result<()> {
        let contender = Arc::new(contender);
        for load in loads {
            let sends = self.effort.pick(200, 50) * load.callers;
            // This also opens the connections and prepares the statements.
            let stored = fill(&contender, load.callers, sends).await?;
            let deliveries = match load.mode {
                Mode::Fresh => Deliveries::fresh(),
                Mode::Replay => stored.again(sends),
            };
            self.take().await;
            drive(&contender, load.callers, deliveries, Until::Sent(sends)).await?;
            let [requests, pings] =
                self.take().await.map(|count| format!("{:.2}", count as f64 / sends as f64));
            self.rows.push([format!("{name}, {load}"), requests, pings]);
        }
        Ok(())
    }

    async fn take(&self) -> [u64; 2] {
        // sqlx pings a returned connection from a task of its own, after the caller has its answer.
        tokio::time::sleep(Duration::from_millis(50)).await;
        [&self.tally.requests, &self.tally.pings].map(|count| count.swap(0, Relaxed))
    }
}

/// A round trip starts whenever the client speaks after the server has.
async fn relay(mut client: TcpStream, mut server: TcpStream, tally: &Tally) -> Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut up, mut down, mut is_answered) = (vec![0; 1 << 16], vec![0; 1 << 16], true);
    loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let bytes @ [_, ..] = &up[..read?] else { return Ok(()) };
                if std::mem::take(&mut is_answered) {
                    let count = if PINGS.contains(&bytes) { &tally.pings } else { &tally.requests };
                    count.fetch_add(1, Relaxed);
                }
                server.write_all(bytes).await?;
            }
            read = server.read(&mut down) => {
                let bytes @ [_, ..] = &down[..read?] else { return Ok(()) };
                is_answered = true;
                client.write_all(bytes).await?;
            }
        }
    }
}
