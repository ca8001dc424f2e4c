//! Generated code works wherever it lands, and passes strict lints.

#![deny(warnings, unused_qualifications, unused_results, clippy::pedantic, clippy::nursery)]

use crate::support::{content, parts, shown};

#[no_implicit_prelude]
#[expect(dead_code, non_camel_case_types, non_upper_case_globals, reason = "they only shadow")]
mod shadowed {
    use ::idempotency as renamed;

    struct Result;
    struct Option;
    struct Some;
    struct None;
    struct Ok;
    struct Vec;
    struct str;
    struct bool;
    struct usize;
    const encoder: u8 = 0;
    const value: u8 = 0;
    mod core {}
    mod idempotency {}

    #[derive(renamed::Canonical)]
    #[canonical(crate = renamed)]
    pub(super) struct Id(pub(super) u8);

    #[derive(renamed::Canonical)]
    #[canonical(crate = "renamed")]
    pub(super) enum Kind {
        Unit,
        Pair(Id, u8),
    }

    #[derive(renamed::IdempotentRequest)]
    #[idempotency(crate = renamed, scope = "s", lease = "1s", on_abandoned = refuse, codec = json)]
    pub(super) struct Post {
        #[idempotency(key(optional))]
        pub(super) key: ::core::option::Option<u8>,
        #[idempotency(default)]
        pub(super) len: u8,
        pub(super) encoder: Kind,
    }

    #[derive(renamed::Request)]
    #[request(crate = renamed)]
    struct Query;
}

#[test]
fn a_renamed_crate_works_without_the_prelude_and_among_shadowing_names() {
    let encoder = shadowed::Kind::Pair(shadowed::Id(3), 4);
    let post = shadowed::Post { key: Some(1), len: 2, encoder };
    assert_eq!(parts(&post), ":1");
    assert_eq!(content(&post), r#"{"len": 2, "encoder": {"Pair": [3, 4]}}"#);
}

#[test]
fn every_part_of_a_derive_may_come_from_a_macro_argument() {
    macro_rules! command {
        ($derive:path, $krate:path, $scope:literal, $lease:expr, $output:ty, $on:ident, $key:path,
         $field:ident: $type:ty, $name:literal, $with:path, $default:expr) => {
            #[derive($derive)]
            #[idempotency(crate = $krate, scope = $scope, lease = $lease, output = $output)]
            #[idempotency(on_abandoned = $on, key = $key)]
            struct Command {
                #[idempotency(rename = $name, with = $with, default = $default)]
                $field: $type,
            }
        };
    }
    command!(
        idempotency::IdempotentRequest, idempotency, "s", "2s", Vec<u8>, refuse, key,
        memo: String, "note", str::trim, "none"
    );

    const fn key(command: &Command) -> usize {
        command.memo.len()
    }

    let command = Command { memo: " a ".into() };
    assert_eq!(parts(&command), ":3");
    assert_eq!(content(&command), r#"{"note": "a"}"#);
}

#[test]
fn raw_identifiers_lose_their_prefix() {
    #[derive(idempotency::Canonical)]
    #[expect(non_camel_case_types, reason = "a raw identifier is the point")]
    enum r#type {
        r#fn { r#in: u8 },
    }

    assert_eq!(shown(&r#type::r#fn { r#in: 1 }), r#"{"fn": {"in": 1}}"#);
}
