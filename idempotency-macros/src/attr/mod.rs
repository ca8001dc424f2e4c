//! Reads the options in `#[idempotency(..)]`, `#[request(..)]` and `#[canonical(..)]`.

mod container;
mod field;
mod value;

pub(crate) use container::{CanonicalOptions, KeySource, RequestOptions, Signature};
pub(crate) use field::{Fallback, FieldOptions, VariantOptions};

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Ident, Meta, Result, Token};

/// An option that was given, and where its name stands.
pub(crate) struct Given<T = ()> {
    pub(crate) span: Span,
    pub(crate) value: T,
}

/// One option, as it is being read.
struct Item<'a> {
    name: String,
    meta: ParseNestedMeta<'a>,
}

impl Item<'_> {
    fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new_spanned(&self.meta.path, message)
    }

    fn unknown(&self, place: &str, known: &[&str]) -> Error {
        let known = known.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        self.error(format!("`{}` is not an option of {place}; expected one of {known}", self.name))
    }

    fn set<T>(&self, slot: &mut Option<Given<T>>, value: T) -> Result<()> {
        match slot.replace(Given { span: self.meta.path.span(), value }) {
            Some(_) => Err(self.error(format!("`{}` is given twice", self.name))),
            None => Ok(()),
        }
    }

    fn is_bare(&self) -> bool {
        self.meta.input.is_empty() || self.meta.input.peek(Token![,])
    }

    fn flag(&self, slot: &mut Option<Given>) -> Result<()> {
        if !self.is_bare() {
            return Err(self.error(format!("`{}` takes no value", self.name)));
        }
        self.set(slot, ())
    }

    /// Reads `= value`. Any mistake in it is answered with `example`.
    fn value<T>(&self, example: &str, parse: fn(ParseStream<'_>) -> Result<T>) -> Result<T> {
        let expected = format!("expected a value, as in `{} = {example}`", self.name);
        let input = self.meta.value().map_err(|_| self.error(&expected))?;
        let span = if self.is_bare() { self.meta.path.span() } else { input.span() };
        parse(input).map_err(|_| Error::new(span, expected))
    }

    /// Reads the `(word)` after a name, if there is one.
    fn qualifier(&self) -> Result<Option<Ident>> {
        if !self.meta.input.peek(syn::token::Paren) {
            return Ok(None);
        }
        let content;
        syn::parenthesized!(content in self.meta.input);
        content.parse().map(Some)
    }
}

fn named<'a>(attrs: &'a [Attribute], names: &'a [&str]) -> impl Iterator<Item = &'a Attribute> {
    attrs.iter().filter(|attr| names.iter().any(|name| attr.path().is_ident(name)))
}

fn for_each_item(
    attrs: &[Attribute],
    names: &[&str],
    mut read: impl FnMut(Item<'_>) -> Result<()>,
) -> Result<()> {
    named(attrs, names).try_for_each(|attr| {
        attr.parse_nested_meta(|meta| {
            read(Item { name: meta.path.to_token_stream().to_string(), meta })
        })
    })
}

/// The value of one option, whatever mistakes stand around it.
fn find<T>(
    attrs: &[Attribute],
    names: &[&str],
    option: &str,
    parse: fn(ParseStream<'_>) -> Result<T>,
) -> Option<T> {
    let scan = |input: ParseStream<'_>| {
        let mut found = None;
        while found.is_none() && !input.is_empty() {
            if !(input.peek(Ident::peek_any) && input.peek2(Token![=])) {
                input.parse::<TokenTree>()?;
            } else if Ident::parse_any(input)? == option {
                input.parse::<Token![=]>()?;
                found = Some(parse(input)?);
            }
        }
        input.parse::<TokenStream>()?;
        Ok(found)
    };
    named(attrs, names).find_map(|attr| match &attr.meta {
        Meta::List(list) => scan.parse2(list.tokens.clone()).ok().flatten(),
        _ => None,
    })
}
