//! Stand-in impls that go out with an error, so that each use of the type does not add another.

use proc_macro2::TokenStream;
use quote::quote;
use syn::DeriveInput;

use crate::attr::Signature;
use crate::bounds::Bounds;
use crate::expand::{self, Types};

pub(crate) fn plain(input: &DeriveInput) -> TokenStream {
    expand::plain(input, &Signature::salvage(&input.attrs))
}

pub(crate) fn guarded(input: &DeriveInput) -> TokenStream {
    let types = Types::new(&Signature::salvage(&input.attrs));
    let (krate, bounds) = (&types.krate, types.guarded_bounds(input));
    let request = types.request_impl(&bounds, quote!(Guarded));
    let header = bounds.impl_header(quote!(#krate::IdempotentRequest));
    quote! {
        #request

        #header {
            const SCOPE: &'static ::core::primitive::str = "";

            fn record_key(&self) -> #krate::__private::Result<::core::option::Option<#krate::RecordKey>> {
                ::core::unreachable!()
            }

            fn fingerprint(&self) -> #krate::__private::Result<#krate::Fingerprint> {
                ::core::unreachable!()
            }
        }
    }
}

pub(crate) fn canonical(input: &DeriveInput) -> TokenStream {
    let krate = Types::new(&Signature::salvage(&input.attrs)).krate;
    let header = Bounds::new(input).impl_header(quote!(#krate::Canonical));
    quote! {
        #header {
            fn encode_canonical(&self, _: #krate::canonical::Encoder<'_>) -> #krate::canonical::Encoded {
                ::core::unreachable!()
            }
        }
    }
}
