//! Code that encodes the fields of a struct or a variant.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use super::{Crate, local, local_at};
use crate::ast::Field;
use crate::attr::{Fallback, FieldOptions, Given};

/// The variable that [`pattern`] binds to a reference to `field`, shown at `span` in errors.
pub(super) fn binding(field: &Field<'_>, span: Span) -> Ident {
    local_at(format_args!("field{}", field.index), span)
}

/// `{ a: binding, b: binding, .. }`, which suits tuple and unit structs too.
pub(super) fn pattern(fields: &[&Field<'_>]) -> TokenStream {
    let members = fields.iter().map(|field| &field.member);
    let bindings = fields.iter().map(|field| binding(field, Span::call_site()));
    quote!({ #(#members: #bindings,)* .. })
}

/// Statements that bind a reference to what is encoded for `field`, and the variable they bind.
///
/// Every use of the variable has one span, so the compiler reports a missing impl once.
pub(super) fn bind_value(field: &Field<'_>, krate: &Crate) -> (TokenStream, Ident) {
    let FieldOptions { with, serde, default, .. } = &field.options;
    let span = with.as_ref().map_or_else(|| field.ty.span(), |with| with.value.span());
    let value = local_at(format_args!("value{}", field.index), span);
    let (reference, krate) = (binding(field, field.ty.span()), krate.at(span));
    let span = Span::call_site().located_at(span);

    let mut stand_in = match (with, serde) {
        (Some(Given { value: with, .. }), _) => Some(quote_spanned!(span=> #with(#reference))),
        (None, Some(_)) => Some(quote_spanned!(span=> #krate::__private::Tree::of(#reference))),
        (None, None) => None,
    };
    if let Some(default) = default {
        let counts = match &default.value {
            Fallback::Trait => quote!(#krate::__private::differs_from_default(#reference)),
            Fallback::Expr(default) => quote!(::core::cmp::PartialEq::ne(#reference, &(#default))),
        };
        let encoded = stand_in.unwrap_or_else(|| quote!(#reference));
        stand_in = Some(quote!(::core::primitive::bool::then(#counts, || #encoded)));
    }
    let encoded = stand_in.map_or_else(|| quote!(#reference), |stand_in| quote!(&#stand_in));
    let bind = quote_spanned! {span=>
        let #value = #encoded;
        let #value = #krate::__private::value(#value);
    };
    (bind, value)
}

fn bind_values(fields: &[&Field<'_>], krate: &Crate) -> (TokenStream, Vec<Ident>) {
    fields.iter().map(|field| bind_value(field, krate)).unzip()
}

/// A block that writes `fields` to `encoder` as a map.
pub(super) fn named(fields: &[&Field<'_>], encoder: &Ident, krate: &Crate) -> TokenStream {
    let mut fields = fields.to_vec();
    // An encoded text starts with its length, so this is the order of the encodings.
    fields.sort_by_key(|field| (field.name.text.len(), &field.name.text));
    let names = fields.iter().map(|field| &field.name.text);
    let (bind, values) = bind_values(&fields, krate);
    let (len, items) = (local("len"), local("items"));
    quote!({
        #bind
        let #len = 0 #(+ #krate::__private::count(#values))*;
        let #items = &mut #krate::__private::Items::named(#encoder, #len);
        #(#items.field(#names, #values);)*
        #items.end()
    })
}

/// A block that writes `fields` to `encoder` as an array, or a single one as itself.
pub(super) fn positional(fields: &[&Field<'_>], encoder: &Ident, krate: &Crate) -> TokenStream {
    let (bind, values) = bind_values(fields, krate);
    if let [value] = values.as_slice() {
        return quote!({ #bind #krate::Canonical::encode_canonical(#value, #encoder) });
    }
    let (len, items) = (values.len(), local("items"));
    quote!({
        #bind
        let #items = &mut #krate::__private::Items::positional(#encoder, #len);
        #(#items.element(#values);)*
        #items.end()
    })
}
