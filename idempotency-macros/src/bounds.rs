//! The `where` clause of an impl for a generic type.
//!
//! Bounds go on the types of fields, not on parameters, so that `Id<T>` or a skipped field asks
//! nothing of `T`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{DeriveInput, GenericArgument, Ident, PathArguments, Type, TypePath};

use crate::ast::Field;
use crate::attr::Fallback;
use crate::expand::Crate;

pub(crate) struct Bounds<'a> {
    input: &'a DeriveInput,
    predicates: Vec<TokenStream>,
}

impl<'a> Bounds<'a> {
    /// Starts from the type's own `where` clause.
    pub(crate) fn new(input: &'a DeriveInput) -> Self {
        let own = input.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        Self { input, predicates: own.map(ToTokens::to_token_stream).collect() }
    }

    pub(crate) fn add(&mut self, predicate: impl ToTokens) {
        self.predicates.push(predicate.into_token_stream());
    }

    /// Adds `ty: bound` if `ty` is generic. Otherwise the error belongs where the bound is used.
    pub(crate) fn require(&mut self, ty: impl ToTokens, bound: impl ToTokens) {
        if self.is_generic(&ty) {
            self.add(quote!(#ty: #bound));
        }
    }

    pub(crate) fn is_generic(&self, ty: &impl ToTokens) -> bool {
        let generics = &self.input.generics;
        let types = generics.type_params().map(|param| &param.ident);
        let consts = generics.const_params().map(|param| &param.ident);
        types.chain(consts).any(|param| mentions(ty.to_token_stream(), param))
    }

    /// Adds what it takes to fingerprint `field`.
    pub(crate) fn content(&mut self, field: &Field<'_>, krate: &Crate) {
        if let Some(Fallback::Trait) = field.options.default.as_ref().map(|given| &given.value) {
            self.require(field.ty, quote!(::core::default::Default + ::core::cmp::PartialEq));
        }
        let bound = match (&field.options.with, &field.options.serde) {
            (Some(_), _) => return,
            (None, Some(_)) => quote!(#krate::__private::Serialize),
            (None, None) => quote!(#krate::Canonical),
        };
        let ty = referent(field.ty);
        let names = |ident: &Ident| mentions(ty.to_token_stream(), ident);
        if names(&self.input.ident) || names(&Ident::new("Self", self.input.ident.span())) {
            // A bound on a type that holds `Self` could only be proved by assuming it.
            let params = self.input.generics.type_params().map(|param| &param.ident);
            params.filter(|param| names(param)).for_each(|param| self.require(param, &bound));
        } else {
            self.require(ty, bound);
        }
    }

    /// Adds what it takes to display a key or tenant `field`.
    ///
    /// Only this bound goes by spelling. A wrong guess fails to compile, and cannot change a key.
    pub(crate) fn part(&mut self, field: &Field<'_>) {
        let ty = referent(field.ty);
        self.require(option_argument(ty).unwrap_or(ty), quote!(::core::fmt::Display));
    }

    /// `impl<..> path for Type<..> where ..`
    pub(crate) fn impl_header(&self, path: TokenStream) -> TokenStream {
        let Self { input: DeriveInput { ident, generics, .. }, predicates } = self;
        let (parameters, arguments, _) = generics.split_for_impl();
        quote! {
            #[automatically_derived]
            impl #parameters #path for #ident #arguments where #(#predicates,)*
        }
    }
}

fn mentions(tokens: TokenStream, ident: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(found) => found == *ident,
        TokenTree::Group(group) => mentions(group.stream(), ident),
        _ => false,
    })
}

/// Bounds on `&'a T` and `&'b T` would be ambiguous, so references are taken off.
fn referent(ty: &Type) -> &Type {
    match ty {
        Type::Reference(reference) => referent(&reference.elem),
        Type::Group(group) => referent(&group.elem),
        _ => ty,
    }
}

fn option_argument(ty: &Type) -> Option<&Type> {
    let Type::Path(TypePath { path, .. }) = ty else { return None };
    let last = path.segments.last().filter(|segment| segment.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(argument) => Some(argument),
        _ => None,
    }
}
