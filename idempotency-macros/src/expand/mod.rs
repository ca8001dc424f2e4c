//! Writes the impls. They stay thin: whatever can live in the library does, in its `__private`.

mod canonical;
mod fields;
mod guarded;
mod key;
mod request;

pub(crate) use canonical::canonical;
pub(crate) use guarded::guarded;
pub(crate) use request::{Types, plain};

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Ident, Path};

use crate::attr::Given;

/// The path of the `idempotency` crate.
pub(crate) struct Crate(TokenStream);

impl Crate {
    pub(crate) fn new(given: Option<&Given<Path>>) -> Self {
        Self(given.map_or_else(|| quote!(::idempotency), |path| path.value.to_token_stream()))
    }

    /// The same path, shown at `span`, so that an error in a call through it points there.
    fn at(&self, span: Span) -> Self {
        let relocate = |mut token: TokenTree| {
            token.set_span(token.span().located_at(span));
            token
        };
        Self(self.0.clone().into_iter().map(relocate).collect())
    }
}

impl ToTokens for Crate {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.0.to_tokens(tokens);
    }
}

/// A variable that no expression of the user's can see, and no constant of theirs is named like.
fn local(name: impl std::fmt::Display) -> Ident {
    local_at(name, Span::call_site())
}

/// The same variable, shown at `span` in errors.
fn local_at(name: impl std::fmt::Display, span: Span) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site().located_at(span))
}
