//! Work that has started comes first, however busy the pool and the server are.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use idempotency::Origin::{Fresh, Replayed};
use idempotency::{Context, Handler, IdempotencyError, IdempotentRequest, Mediator, OnAbandoned};
use idempotency_tests::Db;
use serde::{Deserialize, Serialize};
use tokio::sync::{Barrier, Notify, Semaphore};
use tokio::time::sleep;

use crate::relay::Relay;
use crate::support::{App, Error, Place, SHORT, code, query};

on_every_database!(
    two_hundred_handlers_wait_for_their_transactions_and_each_charges_once,
    a_live_handler_keeps_its_key_while_the_application_fills_the_pool,
    callers_that_always_fill_the_line_for_transactions_starve_no_worker,
);

fn may_retry<T>(reply: &Result<T, Error>) -> bool {
    matches!(reply, Err(Error::Idempotency(error)) if error.is_retryable())
}

/// The last in line waits for several times the store timeout.
async fn two_hundred_handlers_wait_for_their_transactions_and_each_charges_once<DB: Db>(
    place: &Place<DB>,
) {
    let app = &place.app_with(|it| it.store_timeout(15 * SHORT).on_abandoned(OnAbandoned::Refuse));
    // SQLite has one transaction at a time, and the others nine.
    let work = if app.is("sqlite") { SHORT / 5 } else { 2 * SHORT };
    let charges = [(); 200].map(|()| AtomicU32::new(0));

    join_all(charges.iter().zip(0..).map(async |(charges, amount)| {
        loop {
            let handler = async |cx| {
                charges.fetch_add(1, SeqCst);
                app.write(&cx, amount).await?;
                sleep(work).await;
                Ok(amount)
            };
            match app.run(&format!("k{amount}"), handler).await {
                reply if may_retry(&reply) => sleep(SHORT).await,
                reply => return assert_eq!(reply.unwrap().0, amount),
            }
        }
    }))
    .await;

    assert_eq!(charges.map(AtomicU32::into_inner), [1; 200]);
    assert_eq!(app.paid().await, Vec::from_iter(0..200));
}

async fn a_live_handler_keeps_its_key_while_the_application_fills_the_pool<DB: Db>(
    place: &Place<DB>,
) {
    let (app, other) = (place.app_on(&place.url, 3, |it| it.lease(10 * SHORT)), place.app());
    let reply = app.run("k", async |_| {
        let _all = try_join_all((0..3).map(|_| app.store.pool().acquire())).await?;
        sleep(25 * SHORT).await;
        assert_eq!(code(other.send("k", 2).await), "in_progress");
        Ok(1)
    });
    assert_eq!(reply.await.unwrap(), (1, Fresh));
}

#[derive(IdempotentRequest, Serialize, Deserialize)]
#[idempotency(scope = "payout", error = Error, resumable, transactional)]
struct Payout {
    #[idempotency(key)]
    amount: i64,
    is_slow: bool,
}

/// A slow payout stays in its transaction until the gate is closed.
struct Payouts<DB: Db> {
    app: App<DB>,
    waiting: AtomicU32,
    gate: Semaphore,
}

impl<DB: Db> Handler<Payout> for Payouts<DB> {
    async fn handle(&self, payout: Payout, cx: &mut Context) -> Result<(), Error> {
        self.app.write(cx, payout.amount).await?;
        if payout.is_slow {
            self.waiting.fetch_add(1, SeqCst);
            self.gate.acquire().await.unwrap_err();
        }
        Ok(())
    }
}

/// If each of the worker's 20 transactions waited behind all 200 callers, 4,000 of theirs would pass.
async fn callers_that_always_fill_the_line_for_transactions_starve_no_worker<DB: Db>(
    place: &Place<DB>,
) {
    let app = place.app_on(&place.url, 2, |it| it.store_timeout(300 * SHORT));
    let engine = app.engine.clone();
    let handlers = Payouts { app, waiting: AtomicU32::new(0), gate: Semaphore::new(0) };
    let mediator = Mediator::new(handlers, engine);
    let payout = |amount| Payout { amount, is_slow: false };
    mediator.enqueue_all((1..=20).map(|n| payout(-n))).await.unwrap();

    let sent = AtomicI64::new(0);
    let callers = join_all((0..200).map(async |_| {
        loop {
            mediator.send(payout(sent.fetch_add(1, SeqCst))).await.unwrap();
        }
    }));
    let worker = mediator.worker().resume::<Payout>();
    tokio::select! {
        _ = callers => {}
        drained = worker.run_until_idle() => drained.unwrap(),
    }

    let paid = mediator.handlers().app.paid().await;
    assert_eq!(paid[..20], Vec::from_iter(-20..0));
    assert!(paid.len() < 2000, "{} transactions", paid.len());
}

mod servers {
    use super::*;

    on_every_server!(
        a_flood_through_a_slow_link_records_every_handler_that_ran,
        handlers_that_finish_during_an_outage_do_not_run_again,
        a_workers_backlog_of_slow_transactions_sheds_no_caller,
    );

    /// The pool has room for nine transactions, and the worker would run 32 commands at once.
    async fn a_workers_backlog_of_slow_transactions_sheds_no_caller<DB: Db>(place: &Place<DB>) {
        let app = place.app();
        let engine = app.engine.clone();
        let handlers = Payouts { app, waiting: AtomicU32::new(0), gate: Semaphore::new(0) };
        let mediator = Mediator::new(handlers, engine);
        let Payouts { app, waiting, gate } = mediator.handlers();
        mediator
            .enqueue_all((0..100).map(|amount| Payout { amount, is_slow: true }))
            .await
            .unwrap();

        let callers = async {
            while waiting.load(SeqCst) < 5 {
                sleep(SHORT).await;
            }
            let send = |amount| mediator.send(Payout { amount, is_slow: false });
            try_join_all((100..116).map(send)).await.unwrap();
            assert_eq!(waiting.load(SeqCst), 5);
            gate.close();
        };
        let (drained, ()) =
            tokio::join!(mediator.worker().resume::<Payout>().run_until_idle(), callers);

        drained.unwrap();
        assert_eq!(app.paid().await, Vec::from_iter(0..116));
    }

    /// The link has room for far fewer keys than arrive, and the callers give up after a second.
    async fn a_flood_through_a_slow_link_records_every_handler_that_ran<DB: Db>(place: &Place<DB>) {
        let relay = Relay::start(&place.url, Duration::from_millis(50)).await;
        let app = &place.app_on(&relay.url, 10, |it| it.store_timeout(5 * SHORT));
        while may_retry(&app.run("first", async |_| Ok(0)).await) {}
        let (ran, shed) = (AtomicI64::new(1), AtomicU32::new(0));

        join_all((0..4000_u32).map(async |n| {
            sleep(Duration::from_micros(250) * n).await;
            let reply = app.run(&format!("k{n}"), async |_| Ok(ran.fetch_add(1, SeqCst))).await;
            let is_shed =
                matches!(reply, Err(Error::Idempotency(IdempotencyError::Overloaded { .. })));
            shed.fetch_add(is_shed.into(), SeqCst);
        }))
        .await;

        let (direct, completed) =
            (place.app(), format!("SELECT COUNT(*) FROM {} WHERE state = 4", place.name));
        while query(direct.store.pool(), &completed).await != [ran.load(SeqCst)] {
            sleep(SHORT).await;
        }
        assert!(ran.into_inner() > 1 && shed.into_inner() > 0);
        assert!(relay.logins() <= 20, "{} logins", relay.logins());
        while may_retry(&app.run("afterwards", async |_| Ok(0)).await) {}
    }

    async fn handlers_that_finish_during_an_outage_do_not_run_again<DB: Db>(place: &Place<DB>) {
        let relay = Relay::start(&place.url, Duration::ZERO).await;
        let app = &place.app_on(&relay.url, 10, |it| it.lease(5 * SHORT).store_timeout(5 * SHORT));
        let (runs, all_running, is_down) = (AtomicU32::new(0), Barrier::new(21), Notify::new());
        let clients = join_all((0..20).map(async |n| {
            let handler = async |_| {
                let went_down = is_down.notified();
                if runs.fetch_add(1, SeqCst) < 20 {
                    all_running.wait().await;
                    went_down.await;
                }
                Ok(n)
            };
            // Whatever the first answer was, the client asks until it gets a replay.
            while app.run(&format!("k{n}"), handler).await.ok() != Some((n, Replayed)) {
                sleep(SHORT).await;
            }
        }));
        let outage = async {
            all_running.wait().await;
            relay.set_down(true);
            is_down.notify_waiters();
            sleep(12 * SHORT).await;
            relay.set_down(false);
        };

        tokio::join!(clients, outage);

        assert_eq!(runs.into_inner(), 20);
    }
}
