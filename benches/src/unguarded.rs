//! A request with no key, through three behaviors that do nothing.

use std::hint::black_box;
use std::pin::pin;

use futures_util::FutureExt;
use idempotency::{Behavior, Context, Handler, IdempotencyError, Mediator, Next, Request};

#[derive(Request)]
#[request(output = u64)]
struct Double(u64);

struct Arithmetic;

impl Handler<Double> for Arithmetic {
    async fn handle(&self, Double(n): Double, _: &mut Context) -> Result<u64, IdempotencyError> {
        Ok(2 * n)
    }
}

struct Pass;

impl<R: Request> Behavior<R> for Pass {
    async fn call(
        &self,
        request: R,
        cx: &mut Context,
        next: &impl Next<R>,
    ) -> Result<R::Output, R::Error> {
        next.run(request, cx).await
    }
}

/// Sends the request.
pub fn send() -> impl Fn() {
    let mediator = Mediator::new(Arithmetic, (Pass, Pass, Pass));
    move || expect_double(|n| black_box(&mediator).send(Double(n)))
}

/// Polls a send once where it is made, as `.await` does, and checks its answer.
pub fn expect_double<E, F: Future<Output = Result<u64, E>>>(send: impl FnOnce(u64) -> F) {
    assert!(matches!(pin!(send(black_box(21))).now_or_never(), Some(Ok(42))));
}
