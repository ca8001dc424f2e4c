//! One round: clients send duplicates and retry them while faults strike, then ask once more.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use futures_util::stream::{self, FuturesUnordered, StreamExt};
use idempotency_sqlx::SqlxStore;
use idempotency_tests::{Db, Proxy, Server};
use sqlx::{MySql, Postgres, Sqlite};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use crate::check::{History, Sent};
use crate::crew::Worker;
use crate::faults::{self, Fault, Remote};
use crate::messages::{LEASE, Mode, Order, Reply, SendId};
use crate::{Kind, Options};

const WORKERS: usize = 3;
const KEYS_AT_ONCE: usize = 32;

/// A key that has no result after this much retrying is stuck.
const PATIENCE: Duration = Duration::from_secs(180);

struct Round<'a> {
    options: &'a Options,
    remote: Option<Remote>,
    workers: [Worker; WORKERS],
    next_send: Cell<SendId>,
    commands_sent: watch::Sender<usize>,
    history: RefCell<History>,
}

pub(crate) async fn play(options: &Options) -> History {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (url, remote) = match options.store {
        Kind::Sqlite => (format!("sqlite://{}/faults.db", folder.path().display()), None),
        kind => {
            let server = Server::start(&kind.name());
            let url = match kind {
                Kind::Postgres => with_quick_password(&server.url()).await,
                _ => server.url(),
            };
            let proxy = Proxy::start(&url).await;
            let commit = if kind == Kind::Redis { "EVALSHA" } else { "COMMIT" };
            (url, Some(Remote { server: Mutex::new(server), proxy, commit }))
        }
    };
    query(options.store, &url, "CREATE TABLE payments (send_id BIGINT NOT NULL)").await;

    let round = Round {
        options,
        remote,
        workers: Default::default(),
        next_send: Cell::new(0),
        commands_sent: Default::default(),
        history: Default::default(),
    };
    let workers_url = round.remote.as_ref().map_or(&*url, |remote| remote.proxy.url());
    tokio::select! {
        _ = join_all(round.workers.iter().map(|it| it.supervise(options, workers_url))) => {}
        () = round.run() => {}
    }
    let payments = query(options.store, &url, "SELECT send_id FROM payments").await;
    History { payments, ..round.history.take() }
}

/// SCRAM's usual 4096 rounds would take most of an unoptimized worker's time, as faults make it
/// connect again and again. This is the verifier of the password `faults` after one round.
async fn with_quick_password(url: &str) -> String {
    let alter = "ALTER ROLE CURRENT_USER PASSWORD \
        'SCRAM-SHA-256$1:c2FsdA==$HtnZhrAZ/6nWoVwRXRq1X27PYtMh5uz/UacG3/egIY4=:\
        gD2QgaoJgkepeMSOo5iCAui1sY/0n7WZ17cL8jl8fvQ='";
    query(Kind::Postgres, url, alter).await;
    let mut url = Url::parse(url).expect("the server's URL");
    url.set_password(Some("faults")).expect("a URL with a user");
    url.into()
}

/// Runs `sql` on the store's database, if that is a SQL one.
async fn query(kind: Kind, url: &str, sql: &str) -> Option<Vec<i64>> {
    async fn on<DB: Db>(url: &str, sql: &str) -> Vec<i64> {
        let store = SqlxStore::<DB>::connect(url).await.expect("the database is up");
        let mut connection = store.pool().acquire().await.expect("a connection");
        DB::run(&mut connection, sql.to_owned()).await.expect(sql)
    }
    match kind {
        Kind::Sqlite => Some(on::<Sqlite>(url, sql).await),
        Kind::Postgres => Some(on::<Postgres>(url, sql).await),
        Kind::Mysql | Kind::Mariadb => Some(on::<MySql>(url, sql).await),
        Kind::Redis => None,
    }
}

impl Round<'_> {
    async fn run(&self) {
        let mut rng = Rng::with_seed(self.options.seed);
        let (plan, faults_rng) = (faults::plan(self.options, &mut rng), rng.fork());
        let (mut keys, is_over) = (0, Cell::new(false));
        let faults = async {
            self.inject(plan, faults_rng).await;
            is_over.set(true);
        };
        // Commands keep coming for as long as faults do, so that none strikes an idle system.
        let clients = std::iter::from_fn(|| {
            if is_over.get() && *self.commands_sent.borrow() >= self.options.commands {
                return None;
            }
            let (key, copies) = (keys, rng.usize(2..=4));
            keys += 1;
            self.commands_sent.send_modify(|sent| *sent += copies);
            Some(join_all((0..copies).map(|_| self.client(key, rng.fork(), false))))
        });
        tokio::join!(faults, stream::iter(clients).buffer_unordered(KEYS_AT_ONCE).count());

        let last_words = (0..keys).map(|key| self.client(key, rng.fork(), true));
        stream::iter(last_words).buffer_unordered(KEYS_AT_ONCE).count().await;
        let mut history = self.history.borrow_mut();
        (history.keys, history.commands) = (keys, *self.commands_sent.borrow());
    }

    /// Spreads the faults evenly over the commands. One may begin before another is over.
    async fn inject(&self, plan: Vec<Fault>, mut rng: Rng) {
        let spacing = self.options.commands / (plan.len() + 1);
        let faults = plan.into_iter().zip(1..).map(|(fault, number)| {
            let (mut rng, mut sent) = (rng.fork(), self.commands_sent.subscribe());
            async move {
                let _ = sent.wait_for(|sent| *sent >= number * spacing).await;
                sleep(LEASE.mul_f32(rng.f32())).await;
                fault.inject(&self.workers, self.remote.as_ref(), rng).await;
                *self.history.borrow_mut().faults.entry(fault).or_default() += 1;
            }
        });
        faults.collect::<FuturesUnordered<_>>().count().await;
    }

    /// Sends one command, to any worker, until it has a result.
    async fn client(&self, key: u32, mut rng: Rng, is_last_word: bool) {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let order = self.order(key, &mut rng, is_last_word);
            let outcome = timeout(PATIENCE, self.workers[rng.usize(..WORKERS)].send(order)).await;
            let (reply, run) = outcome.unwrap_or((Reply::InDoubt("hung".to_owned()), None));
            let has_result = matches!(reply, Reply::Fresh | Reply::Replayed(_));
            self.history.borrow_mut().sent.push(Sent { order, reply, run, is_last_word });
            if has_result {
                return;
            }
            sleep(LEASE.mul_f32(0.25 + rng.f32() / 2.0)).await;
        }
        self.history.borrow_mut().stuck.insert(key);
    }

    fn order(&self, key: u32, rng: &mut Rng, is_last_word: bool) -> Order {
        let mut work = [rng.u64(..60), rng.u64(..3)].map(Duration::from_millis);
        // Some outlast their lease, before the transaction or inside it. On SQLite the latter
        // stops everyone.
        match rng.u16(..if self.options.store == Kind::Sqlite { 1000 } else { 100 }) {
            0..3 => work[0] = 2 * LEASE,
            3..6 => work[1] = 2 * LEASE,
            _ => {}
        }
        let mode = match rng.u8(..10) {
            0 if !is_last_word => Mode::Caller,
            1 | 2 => Mode::ByHand,
            _ => Mode::Handler,
        };
        let send = self.next_send.replace(self.next_send.get() + 1);
        Order { send, key, mode, work, fails: rng.u8(..20) == 0 }
    }
}
