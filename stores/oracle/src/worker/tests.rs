//! The thread's rules, with a connection that only notes what is done to it.

use std::time::Duration;

use idempotency_relational::Fault;
use idempotency_relational::pooled::connect_within;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::*;
use crate::error::classify;

struct Noted(UnboundedSender<&'static str>);

impl Blocking for Noted {
    fn interrupt(&self) {
        let _ = self.0.send("interrupted");
    }

    fn abandon(&self) {
        let _ = self.0.send("abandoned");
    }
}

async fn start() -> (Worker<Noted>, UnboundedReceiver<&'static str>) {
    let (note, notes) = unbounded_channel();
    (Worker::start(|| Ok(Noted(note))).await.unwrap(), notes)
}

#[tokio::test]
async fn calls_run_off_the_runtime_and_an_error_leaves_the_connection_usable() {
    let (mut worker, mut notes) = start().await;
    worker.run(|_| Err::<(), _>(closed())).await.unwrap_err();
    assert_ne!(worker.run(|_| Ok(thread::current().id())).await.unwrap(), thread::current().id());

    drop(worker);
    assert_eq!([notes.recv().await, notes.recv().await], [Some("abandoned"), None]);
}

#[tokio::test]
async fn a_dropped_call_is_interrupted_and_rolled_back_and_none_follows_it() {
    let (mut worker, mut notes) = start().await;
    let (finish, stuck) = mpsc::channel::<()>();
    let call = worker.run(move |_| Ok(stuck.recv()));
    tokio::time::timeout(Duration::from_millis(10), call).await.unwrap_err();
    assert_eq!(notes.recv().await, Some("interrupted"));

    assert!(!worker.is_usable());
    assert_eq!(classify(worker.run(|_| Ok(())).await.unwrap_err()).fault(), Fault::Transient);
    drop(finish);
    assert_eq!(notes.recv().await, Some("abandoned"));
}

#[test]
fn a_connection_is_not_closed_while_an_interrupt_holds_it() {
    let (note, mut notes) = unbounded_channel();
    let connection = Arc::new(Noted(note));
    let interrupting = Arc::clone(&connection);
    let_go(connection);
    assert_eq!(notes.try_recv().ok(), None);
    let_go(interrupting);
    assert_eq!(notes.try_recv(), Ok("abandoned"));
}

#[tokio::test]
async fn a_panic_reaches_the_caller_and_rolls_back() {
    let (mut worker, mut notes) = start().await;
    let call = tokio::spawn(async move { worker.run::<()>(|_| panic!("a bug")).await });
    assert_eq!(call.await.unwrap_err().into_panic().downcast_ref(), Some(&"a bug"));
    assert_eq!(notes.recv().await, Some("abandoned"));
}

#[tokio::test]
async fn a_login_that_hangs_blocks_nobody_and_is_closed_when_it_ends() {
    let ((finish, stuck), (note, mut notes)) = (mpsc::channel::<()>(), unbounded_channel());
    let login = Worker::start(move || Ok(stuck.recv()).map(|_| Noted(note)));
    let Err(error) = connect_within(Duration::from_millis(10), login).await else {
        panic!("the login has not ended");
    };
    assert_eq!(classify(unavailable(error)).fault(), Fault::Transient);

    drop(finish);
    assert_eq!(notes.recv().await, Some("abandoned"));
}
