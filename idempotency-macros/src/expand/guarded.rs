//! `impl IdempotentRequest`, with the `impl Request` that goes with it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::Ident;

use super::{Crate, Types, fields, key, local};
use crate::ast::Guarded;
use crate::attr::{Given, RequestOptions};
use crate::bounds::Bounds;

pub(crate) fn guarded(request: &Guarded<'_>) -> TokenStream {
    let Guarded { scope, options, .. } = request;
    let types = Types::new(&options.signature);
    let krate = &types.krate;
    let bounds = bounds(request, &types);

    let request_impl = types.request_impl(&bounds, quote!(Guarded));
    let header = bounds.impl_header(quote!(#krate::IdempotentRequest));
    let content_header = bounds.impl_header(quote!(#krate::__private::Content));
    let (policy, format) = (policy(options, krate), format(options, krate));
    let record_key = key::record_key(request, krate);
    let (content, encoder) = (request.content(), local("encoder"));
    let (pattern, encode) = (fields::pattern(&content), fields::named(&content, &encoder, krate));

    quote! {
        #request_impl

        #header {
            const SCOPE: &'static ::core::primitive::str = #scope;
            #policy
            #format

            fn record_key(&self) -> #krate::__private::Result<::core::option::Option<#krate::RecordKey>> {
                #record_key
            }

            fn fingerprint(&self) -> #krate::__private::Result<#krate::Fingerprint> {
                #krate::Fingerprint::of(&#krate::__private::Content::content(self))
            }

            #[inline]
            fn canonical_bytes(&self) -> #krate::__private::Result<::std::vec::Vec<::core::primitive::u8>> {
                #krate::canonical::to_bytes(&#krate::__private::Content::content(self))
            }
        }

        #content_header {
            #[inline]
            fn content(&self) -> impl #krate::Canonical {
                #krate::__private::content(move |#encoder| match self { Self #pattern => #encode })
            }
        }
    }
}

fn bounds<'a>(request: &Guarded<'a>, types: &Types) -> Bounds<'a> {
    let Types { krate, output, error } = types;
    let options = &request.options;
    let mut bounds = types.guarded_bounds(request.input);
    if let Some(given) = &options.bound {
        given.value.iter().for_each(|predicate| bounds.add(predicate));
        return bounds;
    }
    request.content().into_iter().for_each(|field| bounds.content(field, krate));
    request.keys().into_iter().chain(request.tenants()).for_each(|field| bounds.part(field));

    let codec = codec(options, krate);
    if options.codec.is_some() && (bounds.is_generic(output) || bounds.is_generic(&codec)) {
        bounds.add(quote!(#codec: #krate::Codec<#output>));
    }
    if options.final_errors.is_some() && bounds.is_generic(error) {
        bounds.add(quote!(#error: #krate::FinalError));
        bounds.add(quote!(#codec: #krate::Codec<<#error as #krate::FinalError>::Stored>));
    }
    bounds
}

fn policy(options: &RequestOptions, krate: &Crate) -> Option<TokenStream> {
    let limits = RequestOptions::LIMITS.iter().zip(&options.limits);
    let limits = limits.filter_map(|(name, limit)| {
        let Given { span, value } = limit.as_ref()?;
        let method = Ident::new(name, *span);
        Some(quote!(.#method(#value)))
    });
    let on_abandoned = options
        .on_abandoned
        .as_ref()
        .map(|Given { value, .. }| quote!(.on_abandoned(#krate::OnAbandoned::#value)));
    let calls: TokenStream = limits.chain(on_abandoned).collect();
    (!calls.is_empty()).then(|| quote!(const POLICY: #krate::Policy = #krate::Policy::new()#calls;))
}

fn codec(options: &RequestOptions, krate: &Crate) -> TokenStream {
    match options.codec.as_ref().map(|codec| codec.value.to_token_stream()) {
        None => quote!(#krate::MessagePack),
        Some(codec) => match codec.to_string().as_str() {
            "json" => quote!(#krate::Json),
            "msgpack" => quote!(#krate::MessagePack),
            _ => codec,
        },
    }
}

fn format(options: &RequestOptions, krate: &Crate) -> Option<TokenStream> {
    let codec = codec(options, krate);
    let format = match (&options.final_errors, &options.codec) {
        (Some(Given { span, .. }), _) => {
            let krate = krate.at(*span);
            quote_spanned!(*span=> #krate::Format::with_final_errors::<#codec>())
        }
        (None, Some(_)) => quote!(#krate::Format::new::<#codec>()),
        (None, None) => return None,
    };
    let this = quote!(<Self as #krate::Request>);
    Some(quote!(const FORMAT: #krate::Format<#this::Output, #this::Error> = #format;))
}
