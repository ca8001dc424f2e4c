//! Generic types get the bounds that they need, and no others.

use std::borrow::Cow;
use std::marker::PhantomData;

use idempotency::{BoxError, Canonical, Codec, IdempotencyError, IdempotentRequest, Request};

use crate::support::{content, parts, shown};

struct NoTraits;

#[test]
fn a_generic_request_takes_its_scope_and_output_from_its_parameter() {
    trait Entity {
        const SCOPE: &'static str;
        type Id;
        type Draft;
    }

    impl Entity for NoTraits {
        const SCOPE: &'static str = "create.thing";
        type Id = u32;
        type Draft = bool;
    }

    #[derive(IdempotentRequest)]
    #[idempotency(scope = T::SCOPE, output = Vec<T::Id>, error = E, codec = json)]
    struct Create<T, K, E, const N: usize = 1>
    where
        T: Entity,
    {
        #[idempotency(key)]
        id: K,
        #[idempotency(tenant)]
        owner: Option<T::Id>,
        #[idempotency(default)]
        draft: T::Draft,
        tags: [u16; N],
        #[idempotency(skip)]
        _error: PhantomData<E>,
    }

    type Thing = Create<NoTraits, char, IdempotencyError>;
    let create = Thing { id: 'k', owner: Some(7), draft: true, tags: [1], _error: PhantomData };
    assert_eq!(Thing::SCOPE, "create.thing");
    assert_eq!(parts(&create), "7:k");
    assert_eq!(content(&create), r#"{"tags": [1], "draft": true}"#);
}

#[test]
fn a_generic_request_can_have_a_codec_for_some_outputs_and_final_errors() {
    struct Byte;

    impl Codec<u8> for Byte {
        const NAME: &'static str = "byte";

        fn encode(value: &u8, out: &mut Vec<u8>) -> Result<(), BoxError> {
            out.push(*value);
            Ok(())
        }

        fn decode(bytes: &[u8]) -> Result<u8, BoxError> {
            Ok(u8::from_be_bytes(bytes.try_into()?))
        }
    }

    #[derive(IdempotentRequest)]
    #[idempotency(scope = "s", output = T, error = E, codec = Byte, final_errors)]
    struct Echo<T, E>(#[idempotency(key)] u8, T, PhantomData<E>);

    let echo = Echo::<u8, crate::options::Declined>(1, 2, PhantomData);
    assert_eq!(content(&echo), r#"{"1": 2, "2": []}"#);
}

#[test]
fn a_marker_parameter_needs_no_trait() {
    #[derive(Canonical)]
    struct Money<Currency>(u64, #[canonical(skip)] PhantomData<Currency>);

    #[derive(Canonical)]
    struct Invoice<Currency> {
        total: Money<Currency>,
    }

    assert_eq!(shown(&Invoice::<NoTraits> { total: Money(5, PhantomData) }), r#"{"total": 5}"#);
}

#[test]
fn a_type_may_borrow_with_several_lifetimes() {
    #[derive(Canonical)]
    struct View<'a, 'b, T: ?Sized> {
        a: &'a T,
        b: &'b T,
        c: Cow<'a, str>,
    }

    assert_eq!(shown(&View { a: "x", b: "y", c: "z".into() }), r#"{"a": "x", "b": "y", "c": "z"}"#);
}

#[test]
fn a_generic_type_may_hold_itself() {
    #[derive(Canonical)]
    enum Tree<T> {
        Leaf(T),
        Fork(Box<Tree<T>>, Vec<Self>),
    }

    let tree = Tree::Fork(Box::new(Tree::Leaf(1)), Vec::new());
    assert_eq!(shown(&tree), r#"{"Fork": [{"Leaf": 1}, []]}"#);
}

#[test]
fn generic_types_that_hold_each_other_state_their_bounds() {
    #[derive(Canonical)]
    #[canonical(bound(T: Canonical))]
    struct Folder<T>(Vec<Entry<T>>);

    #[derive(Canonical)]
    #[canonical(bound(T: Canonical))]
    struct Entry<T>(T, Folder<T>);

    assert_eq!(shown(&Folder(vec![Entry(1, Folder(Vec::new()))])), "[[1, []]]");
}

#[test]
fn a_plain_request_may_be_any_generic_type_and_needs_no_serde() {
    #[derive(Request)]
    #[request(output = Result<T, NoTraits>, error = NoTraits)]
    enum Find<T> {
        ById(T),
    }

    fn answer<R: Request>(request: R, output: fn(R) -> R::Output) -> R::Output {
        output(request)
    }

    assert!(matches!(answer(Find::ById(3), |Find::ById(id)| Ok(id)), Ok(3)));
}
