//! `impl Request`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::DeriveInput;

use super::Crate;
use crate::attr::Signature;
use crate::bounds::Bounds;

pub(crate) fn plain(input: &DeriveInput, signature: &Signature) -> TokenStream {
    let types = Types::new(signature);
    types.request_impl(&types.bounds(input), quote!(Plain))
}

/// A request's [`Signature`], with the defaults filled in.
pub(crate) struct Types {
    pub(crate) krate: Crate,
    pub(super) output: TokenStream,
    pub(super) error: TokenStream,
}

impl Types {
    pub(crate) fn new(Signature { krate, output, error }: &Signature) -> Self {
        let krate = Crate::new(krate.as_ref());
        let output = output.as_ref().map_or_else(|| quote!(()), |ty| ty.value.to_token_stream());
        let error = match error {
            Some(ty) => ty.value.to_token_stream(),
            None => quote!(#krate::IdempotencyError),
        };
        Self { krate, output, error }
    }

    /// What `Request` asks of a generic type.
    fn bounds<'a>(&self, input: &'a DeriveInput) -> Bounds<'a> {
        let sendable = quote!(::core::marker::Send + 'static);
        let mut bounds = Bounds::new(input);
        if !input.generics.params.is_empty() {
            bounds.add(quote!(Self: #sendable));
        }
        bounds.require(&self.output, &sendable);
        bounds.require(&self.error, &sendable);
        bounds
    }

    /// What `IdempotentRequest` asks of a generic type, apart from its fields.
    pub(crate) fn guarded_bounds<'a>(&self, input: &'a DeriveInput) -> Bounds<'a> {
        let Self { krate, output, error } = self;
        let mut bounds = self.bounds(input);
        bounds.require(output, quote!(#krate::__private::Serialize));
        bounds.require(output, quote!(#krate::__private::DeserializeOwned));
        bounds.require(error, quote!(::core::convert::From<#krate::IdempotencyError>));
        bounds
    }

    pub(crate) fn request_impl(&self, bounds: &Bounds<'_>, kind: TokenStream) -> TokenStream {
        let Self { krate, output, error } = self;
        let header = bounds.impl_header(quote!(#krate::Request));
        quote! {
            #header {
                type Output = #output;
                type Error = #error;
                type Kind = #krate::#kind;
            }
        }
    }
}
