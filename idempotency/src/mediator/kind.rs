use std::future::ready;

use futures_util::FutureExt;

use super::chain::End;
use super::{Behavior, Handler, Mediator, Next};
use crate::context::Report;
use crate::engine::Detached;
use crate::{Context, Idempotency, IdempotencyError, IdempotentRequest, Request};

/// Selects the path that a request takes. It is [`Guarded`] or [`Plain`], and nothing else.
pub trait Kind<R: Request>: sealed::Sealed + 'static {
    /// The start of the chain.
    #[doc(hidden)]
    fn send<H: Handler<R>, Chain: Behavior<R>>(
        mediator: &Mediator<H, Chain>,
        request: R,
        parent: Option<&mut Context>,
    ) -> impl Future<Output = Result<R::Output, R::Error>> + Send;

    /// The engine's place in the chain.
    #[doc(hidden)]
    fn guard(
        engine: &Idempotency,
        request: R,
        cx: &mut Context,
        next: &impl Next<R>,
    ) -> impl Future<Output = Result<R::Output, R::Error>> + Send;

    /// The end of the chain.
    #[doc(hidden)]
    fn handle(
        handler: &impl Handler<R>,
        request: R,
        cx: &mut Context,
    ) -> impl Future<Output = Result<R::Output, R::Error>> + Send;
}

/// The [`Kind`] of a request that runs every time it is sent.
#[derive(Debug)]
pub enum Plain {}

/// The [`Kind`] of an [`IdempotentRequest`].
#[derive(Debug)]
pub enum Guarded {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Plain {}
    impl Sealed for super::Guarded {}
}

impl<R: Request> Kind<R> for Plain {
    async fn send<H: Handler<R>, Chain: Behavior<R>>(
        mediator: &Mediator<H, Chain>,
        request: R,
        parent: Option<&mut Context>,
    ) -> Result<R::Output, R::Error> {
        let mut send = InPlace { cx: child_of(parent.as_deref()), parent };
        mediator.0.chain.call(request, &mut send.cx, &End(&mediator.0.handlers)).await
    }

    fn guard(
        _: &Idempotency,
        request: R,
        cx: &mut Context,
        next: &impl Next<R>,
    ) -> impl Future<Output = Result<R::Output, R::Error>> + Send {
        next.run(request, cx)
    }

    async fn handle(
        handler: &impl Handler<R>,
        request: R,
        cx: &mut Context,
    ) -> Result<R::Output, R::Error> {
        let result = handler.handle(request, cx).await;
        cx.forget_origin();
        result
    }
}

impl<R: IdempotentRequest> Kind<R> for Guarded {
    async fn send<H: Handler<R>, Chain: Behavior<R>>(
        mediator: &Mediator<H, Chain>,
        request: R,
        parent: Option<&mut Context>,
    ) -> Result<R::Output, R::Error> {
        let is_keyless = R::KEY_IS_OPTIONAL && matches!(request.record_key(), Ok(None));
        let (parts, mut cx) = (mediator.clone().0, child_of(parent.as_deref()));
        let mut send = Elsewhere { parent, report: Report::IN_DOUBT };
        let chain = Box::pin(async move {
            let result = parts.chain.call(request, &mut cx, &End(&parts.handlers)).await;
            (result, cx.summary())
        });
        let (result, report) = match is_keyless {
            true => chain.await,
            false => Detached::new(chain, mediator.0.chain.engine()).await,
        };
        send.report = report;
        result
    }

    fn guard(
        engine: &Idempotency,
        request: R,
        cx: &mut Context,
        next: &impl Next<R>,
    ) -> impl Future<Output = Result<R::Output, R::Error>> + Send {
        engine.guard(request, cx, next)
    }

    fn handle(
        handler: &impl Handler<R>,
        request: R,
        cx: &mut Context,
    ) -> impl Future<Output = Result<R::Output, R::Error>> + Send {
        match cx.guarded_by().cloned() {
            Some(attempt) => {
                attempt.run_handler(&R::FORMAT, move || handler.handle(request, cx)).left_future()
            }
            None => ready(Err(IdempotencyError::Unguarded.into())).right_future(),
        }
    }
}

#[inline]
fn child_of(parent: Option<&Context>) -> Context {
    parent.map_or_else(Context::new, Context::child)
}

/// A send that stops when it is dropped, and tells its parent how far it got.
struct InPlace<'a> {
    parent: Option<&'a mut Context>,
    cx: Context,
}

impl Drop for InPlace<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(parent) = &mut self.parent {
            parent.absorb(self.cx.summary());
        }
    }
}

/// A send that goes on when it is dropped, which leaves its parent in doubt.
struct Elsewhere<'a> {
    parent: Option<&'a mut Context>,
    report: Report,
}

impl Drop for Elsewhere<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(parent) = &mut self.parent {
            parent.absorb(self.report);
        }
    }
}
