use crate::{IdempotentRequest, Request};

/// Selects the path that a request takes. It is [`Guarded`] or [`Plain`], and nothing else.
pub trait Kind<R: Request>: 'static {}

/// The [`Kind`] of a request that runs every time it is sent.
#[derive(Debug)]
pub enum Plain {}

/// The [`Kind`] of an [`IdempotentRequest`].
#[derive(Debug)]
pub enum Guarded {}

impl<R: Request> Kind<R> for Plain {}

impl<R: IdempotentRequest> Kind<R> for Guarded {}
