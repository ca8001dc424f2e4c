//! The compiler's message for each misuse of a derive.

#[test]
fn each_misuse_gives_one_readable_error() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
