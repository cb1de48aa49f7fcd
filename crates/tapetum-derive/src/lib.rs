//! `#[derive(Module)]`, which Tapetum exports as `tapetum::nn::Module`.
#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, ExprPath, Field, LitStr, Member, Result, parse_quote};

/// Lets optimizers and weight files find a struct's parameters, and prints it as its layers.
///
/// Each field is named as PyTorch would name it. A field may be a module, a `Parameter`, a
/// `Statistic`, a plain value such as a number, or an `Option`, `Box`, `Vec`, array, pair or
/// `BTreeMap` of those. Any other type is a compile error, so no weight is ever left out unseen.
///
/// | Attribute | On | Meaning |
/// |---|---|---|
/// | `#[module(skip)]` | a field | It holds no weights. |
/// | `#[module(rename = "name")]` | a field | Its name in weight files. |
/// | `#[module(flatten)]` | a field | Its name is left out of those of its contents. |
/// | `#[module(settings = Self::method)]` | the struct | Text to print after the type's name. |
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(expand).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(input.ident.span(), "only a struct can derive `Module`"));
    };
    let generic = input.generics.type_params().next().is_some();
    let (mut shared, mut exclusive) = (Vec::new(), Vec::new());
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let Some(name) = field_name(field, &member)? else { continue };
        let field_type = &field.ty;
        // The span puts a missing implementation's error on the field.
        shared.push(quote_spanned!(field_type.span()=> (#name.into(), &self.#member)));
        exclusive.push(quote_spanned!(field_type.span()=> (#name.into(), &mut self.#member)));
        if generic {
            let bound = parse_quote!(#field_type: ::tapetum::nn::Parameters);
            input.generics.make_where_clause().predicates.push(bound);
        }
    }
    let label = label(&input)?;
    let name = &input.ident;
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #generics ::tapetum::nn::Parameters for #name #arguments #bounds {
            fn parts(&self) -> ::tapetum::nn::Parts<'_> {
                ::tapetum::nn::Parts::Children(::std::vec![#(#shared),*])
            }

            fn parts_mut(&mut self) -> ::tapetum::nn::PartsMut<'_> {
                ::tapetum::nn::PartsMut::Children(::std::vec![#(#exclusive),*])
            }

            fn label(&self) -> ::std::option::Option<::std::string::String> {
                ::std::option::Option::Some(#label)
            }
        }

        #[automatically_derived]
        impl #generics ::std::fmt::Display for #name #arguments #bounds {
            fn fmt(&self, formatter: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                ::std::fmt::Display::fmt(self as &dyn ::tapetum::nn::Parameters, formatter)
            }
        }
    })
}

/// The field's part of a weight's name, or `None` if it is skipped.
fn field_name(field: &Field, member: &Member) -> Result<Option<String>> {
    let mut name = Some(match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(position) => position.index.to_string(),
    });
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("module")) {
        attribute.parse_nested_meta(|option| {
            name = match option.path.require_ident()?.to_string().as_str() {
                "skip" => None,
                "flatten" => Some(String::new()),
                "rename" => Some(option.value()?.parse::<LitStr>()?.value()),
                _ => return Err(option.error("expected `skip`, `flatten` or `rename = \"name\"`")),
            };
            Ok(())
        })?;
    }
    Ok(name)
}

/// The expression that gives the struct's line in a printed model.
fn label(input: &DeriveInput) -> Result<TokenStream> {
    let name = input.ident.unraw().to_string();
    let mut label = quote!(#name.into());
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("module")) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("settings") {
                return Err(option.error("expected `settings = Self::method`"));
            }
            let settings: ExprPath = option.value()?.parse()?;
            label = quote!(::std::format!("{}({})", #name, #settings(self)));
            Ok(())
        })?;
    }
    Ok(label)
}
