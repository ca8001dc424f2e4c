//! Code that encodes the fields of a struct or a variant.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use super::{Crate, local};
use crate::ast::Field;
use crate::attr::{Fallback, Given};

/// The variable that [`pattern`] binds to a reference to `field`, shown at `span` in errors.
pub(super) fn binding(field: &Field<'_>, span: Span) -> Ident {
    let mut binding = local(format_args!("field{}", field.index));
    binding.set_span(binding.span().located_at(span));
    binding
}

/// `{ a: binding, b: binding, .. }`, which suits tuple and unit structs too.
pub(super) fn pattern(fields: &[&Field<'_>]) -> TokenStream {
    let members = fields.iter().map(|field| &field.member);
    let bindings = fields.iter().map(|field| binding(field, Span::call_site()));
    quote!({ #(#members: #bindings,)* .. })
}

/// Statements that end with a `Canonical` value for `field` in the variable `value`.
pub(super) fn bind_value(field: &Field<'_>, value: &Ident, krate: &Crate) -> TokenStream {
    let span = field.ty.span();
    let reference = binding(field, span);
    let encoded = match (&field.options.with, &field.options.serde) {
        (Some(Given { value: with, .. }), _) => {
            let (span, krate) = (with.span(), krate.at(with.span()));
            quote_spanned!(span=> #krate::__private::owned(#with(#reference)))
        }
        (None, Some(_)) => quote!(#krate::__private::serialized(#reference)),
        (None, None) => quote!(#krate::__private::value(#reference)),
    };
    let counts = match field.options.default.as_ref().map(|given| &given.value) {
        None => return quote!(let #value = #encoded;),
        Some(Fallback::Trait) => quote!(#krate::__private::differs_from_default(#reference)),
        Some(Fallback::Expr(default)) => {
            quote_spanned!(default.span()=> ::core::cmp::PartialEq::ne(#reference, &(#default)))
        }
    };
    quote!(let #value = ::core::primitive::bool::then(#counts, || #encoded);)
}

fn bind_values(fields: &[&Field<'_>], krate: &Crate) -> (TokenStream, Vec<Ident>) {
    let values: Vec<_> = (0..fields.len()).map(|at| local(format_args!("value{at}"))).collect();
    let bind = fields.iter().zip(&values).map(|(field, value)| bind_value(field, value, krate));
    (bind.collect(), values)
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
        let #len = 0 #(+ #krate::__private::count(&#values))*;
        let #items = &mut #krate::__private::Items::named(#encoder, #len);
        #(#items.field(#names, &#values);)*
        #items.end()
    })
}

/// A block that writes `fields` to `encoder` as an array, or a single one as itself.
pub(super) fn positional(fields: &[&Field<'_>], encoder: &Ident, krate: &Crate) -> TokenStream {
    let (bind, values) = bind_values(fields, krate);
    if let [value] = values.as_slice() {
        return quote!({ #bind #krate::Canonical::encode_canonical(&#value, #encoder) });
    }
    let (len, items) = (values.len(), local("items"));
    quote!({
        #bind
        let #items = &mut #krate::__private::Items::positional(#encoder, #len);
        #(#items.element(&#values);)*
        #items.end()
    })
}
