//! What compiles without a warning, and what the compiler says of the rest.

mod edge_cases;

/// After a deliberate change to a message, run with `TRYBUILD=overwrite` and read the difference.
#[test]
fn misuse_is_explained() {
    trybuild::TestCases::new().compile_fail("tests/compile/misuse/*.rs");
}
