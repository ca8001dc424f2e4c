//! A command with one effect, in each of the ways that it can be guarded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use idempotency::{
    Context, Handler, IdempotencyError, IdempotentRequest, Mediator, Operation, Origin, Policy,
    RecordId,
};
use tokio::time::sleep;

use super::{App, Error, one_in, run_of, tell, work};
use crate::Fence;
use crate::messages::{Event, Mode, Order, Reply, SendId};

#[derive(Clone, IdempotentRequest)]
#[idempotency(scope = "faults.pay", output = SendId, error = Error)]
pub(super) struct Payment {
    #[idempotency(key)]
    key: u32,
    #[idempotency(skip)]
    pub(super) send: SendId,
    #[idempotency(skip)]
    mode: Mode,
    #[idempotency(skip)]
    has_begun: Arc<AtomicBool>,
}

pub(crate) fn payment_id(key: u32) -> RecordId {
    *Payment::new(Order { send: 0, key, mode: Mode::Outside }).operation().key().id()
}

impl Payment {
    fn new(Order { send, key, mode }: Order) -> Self {
        Self { key, send, mode, has_begun: Arc::default() }
    }

    pub(super) fn operation(&self) -> Operation<SendId, Error> {
        Operation::of(self).expect("a valid key")
    }

    pub(super) fn insert(&self) -> String {
        format!("INSERT INTO payments VALUES ({})", self.send)
    }
}

pub(super) async fn send(mediator: &Mediator<App>, order: Order) -> Result<Reply, Error> {
    let (app, payment) = (mediator.handlers(), Payment::new(order));
    let sent = match (order.mode, &app.books) {
        (mode, Some(books))
            if mode == Mode::ByHand
                || (mode != Mode::Outside && app.unfenced == Some(Fence::Completions)) =>
        {
            return books.by_hand(app, &payment).await;
        }
        (Mode::Caller, Some(books)) => return books.in_own_transaction(app, &payment).await,
        // An engine gives a scope to one request type, so this one overrides its policy.
        (Mode::OneCommit, _) => {
            let operation = payment.operation().with_policy(Policy::new().transactional());
            let reply = app.engine.run(operation, async |cx| app.pay(&payment, &cx).await).await;
            reply.map(|reply| (reply.value, Some(reply.origin)))
        }
        _ => {
            let cx = Context::new();
            mediator.send_with(payment.clone(), &cx).await.map(|result| (result, cx.origin()))
        }
    };
    match sent {
        Ok((result, Some(Origin::Fresh))) if result == order.send => Ok(Reply::Fresh),
        Ok((result, Some(Origin::Unrecorded))) if result == order.send => Ok(Reply::Unrecorded),
        Ok((_, Some(Origin::Unrecorded))) => Ok(Reply::Held),
        Ok((result, _)) => Ok(Reply::Replayed(result)),
        Err(Error::Idempotency(IdempotencyError::Overloaded { .. }))
            if payment.has_begun.load(Relaxed) =>
        {
            Ok(Reply::ShedLate)
        }
        Err(error) => Err(error),
    }
}

impl Handler<Payment> for App {
    async fn handle(&self, payment: Payment, cx: &mut Context) -> Result<SendId, Error> {
        self.pay(&payment, cx).await
    }
}

impl App {
    async fn pay(&self, payment: &Payment, cx: &Context) -> Result<SendId, Error> {
        // A handler that has only asked for its transaction may still be shed.
        payment.has_begun.store(payment.mode != Mode::Handler, Relaxed);
        // That mode's transaction is open already.
        if payment.mode != Mode::OneCommit {
            work().await;
        }
        match self.books.as_ref().filter(|_| payment.mode != Mode::Outside) {
            Some(books) => books.in_shared_transaction(payment.insert(), cx).await?,
            None if one_in(20) => return Err(Error::Handler),
            None => {
                tell(&Event::Paid(payment.send, run_of(cx)));
                sleep(Duration::from_millis(fastrand::u64(..3))).await;
            }
        }
        payment.has_begun.store(true, Relaxed);
        Ok(payment.send)
    }
}
