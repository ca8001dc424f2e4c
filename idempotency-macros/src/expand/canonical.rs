//! `impl Canonical`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Fields, Ident};

use super::{Crate, fields, local};
use crate::ast::{Body, Field, Shape, Value, Variant};
use crate::bounds::Bounds;

pub(crate) fn canonical(value: &Value<'_>) -> TokenStream {
    let krate = &Crate::new(value.options.krate.as_ref());
    let mut bounds = Bounds::new(value.input);
    match &value.options.bound {
        Some(given) => given.value.iter().for_each(|predicate| bounds.add(predicate)),
        None => {
            let fields = value.shapes().into_iter().flat_map(Shape::content);
            fields.for_each(|field| bounds.content(field, krate));
        }
    }
    let header = bounds.impl_header(quote!(#krate::Canonical));

    let encoder = &local("encoder");
    let body = match &value.body {
        Body::Struct(shape) => match shape.content().as_slice() {
            [inner] if !shape.is_named() => {
                let methods = newtype(inner, encoder, krate);
                return quote!(#header { #methods });
            }
            content => {
                let (pattern, encode) = (fields::pattern(content), encode(shape, encoder, krate));
                quote!(match self { Self #pattern => #encode })
            }
        },
        Body::Enum(variants) if variants.is_empty() => quote!(match *self {}),
        Body::Enum(variants) => {
            let arms = variants.iter().map(|variant| arm(variant, encoder, krate));
            quote!(match self { #(#arms,)* })
        }
    };
    quote! {
        #header {
            #[inline]
            fn encode_canonical(
                &self,
                #encoder: #krate::canonical::Encoder<'_>,
            ) -> #krate::canonical::Encoded {
                #body
            }
        }
    }
}

fn encode(shape: &Shape<'_>, encoder: &Ident, krate: &Crate) -> TokenStream {
    let write = if shape.is_named() { fields::named } else { fields::positional };
    write(&shape.content(), encoder, krate)
}

fn arm(variant: &Variant<'_>, encoder: &Ident, krate: &Crate) -> TokenStream {
    let Variant { ident, name, shape } = variant;
    let name = &name.text;
    if let Fields::Unit = shape.syntax {
        return quote!(Self::#ident => #krate::Canonical::encode_canonical(#name, #encoder));
    }
    let (pattern, encode) = (fields::pattern(&shape.content()), encode(shape, encoder, krate));
    quote! {
        Self::#ident #pattern => {
            #encoder.variant(#name, &#krate::__private::content(|#encoder| #encode))
        }
    }
}

/// A newtype is its inner value in every respect, so one around `None` is left out of a map too.
fn newtype(inner: &Field<'_>, encoder: &Ident, krate: &Crate) -> TokenStream {
    let (pattern, pointers) = (fields::pattern(&[inner]), local("pointers"));
    let (bind, value) = fields::bind_value(inner, krate);
    let bind = quote!(let Self #pattern = self; #bind);
    let signature =
        quote!((&self, #encoder: #krate::canonical::Encoder<'_>) -> #krate::canonical::Encoded);
    quote! {
        #[inline]
        fn encode_canonical #signature {
            #bind
            #krate::Canonical::encode_canonical(#value, #encoder)
        }

        #[inline]
        fn __is_absent(&self, #pointers: ::core::primitive::u16) -> ::core::primitive::bool {
            #bind
            #krate::Canonical::__is_absent(#value, #pointers)
        }

        #[inline]
        fn __encode_field #signature {
            #bind
            #krate::Canonical::__encode_field(#value, #encoder)
        }
    }
}
