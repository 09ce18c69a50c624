use nodeset::{MAX_NAMES, count, expand, fold};
use proptest::{prelude::*, test_runner::RngSeed};

#[test]
fn expands_in_written_order() {
    for (text, names) in [
        ("", ""),
        ("head", "head"),
        ("z, a ,m", "z a m"),
        ("gpu[08-11],head", "gpu08 gpu09 gpu10 gpu11 head"),
        ("n[9-10]", "n9 n10"),
        ("n[099-100]", "n099 n100"),
        ("a[7, 1-3]b", "a7b a1b a2b a3b"),
        ("r[1-2]n[0-1]", "r1n0 r1n1 r2n0 r2n1"),
        ("10.0.[1-2].[253-254]", "10.0.1.253 10.0.1.254 10.0.2.253 10.0.2.254"),
    ] {
        assert_eq!(expand(text).unwrap().join(" "), names);
    }
}

#[test]
fn names_the_fault_and_its_place() {
    for (text, offset, cause) in [
        ("n[3-1]", 2, "backwards"),
        ("n[1-3", 1, "never closed"),
        ("n1-3]", 4, "closes no"),
        ("n[1[2]]", 3, "nest"),
        ("n[]", 2, "missing"),
        ("n[1-]", 4, "missing"),
        ("n[1–3]", 3, "not '–'"),
        ("n[1-003]", 2, "pad both"),
        ("a,,b", 2, "missing"),
        ("a, ", 1, "missing"),
        ("a,n[1-1000000000]", 2, "more than 100000"),
        ("a[1-60000],b[1-60000]", 11, "more than 100000"),
        ("[0-9999999999999999999][0-9999999999999999999]", 0, "more than 100000"),
        ("n[1-99999999999999999999]", 4, "too large"),
        (&format!("{}[1-9]", "n".repeat(255)), 0, "longer than 255"),
    ] {
        let error = expand(text).unwrap_err();
        assert!(error.message.contains(cause), "{text}: {error}");
        assert_eq!(error.offset, offset, "{text}");
    }
}

#[test]
fn folds_neighbours_only() {
    for (names, folded) in [
        ("gpu01 gpu02 gpu04 head", "gpu[01-02,04],head"),
        ("n9 n10 n011", "n[9-10,011]"),
        ("n2 n1 n1", "n[2,1,1]"),
        ("a1 b1 a2", "a1,b1,a2"),
        ("n1-ib n2-ib", "n1-ib,n2-ib"),
        ("r1n1 r1n2 r2n1", "r1n[1-2],r2n1"),
    ] {
        assert_eq!(fold(names.split(' ')), folded);
    }
}

#[test]
fn the_largest_set_folds_into_runs_that_slurm_accepts() {
    let names = expand(&format!("n[1-{MAX_NAMES}]")).unwrap();
    assert_eq!(fold(names), "n[1-65536,65537-100000]");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn expand_undoes_fold(
        names in prop::collection::vec("(n|r1n|)(0?0?[0189]|1[01]|[0-9]{9,22})(|||b)", 0..30)
    ) {
        prop_assert_eq!(expand(&fold(&names)).unwrap(), names);
    }

    #[test]
    fn any_text_is_counted_right_or_refused_at_a_character(text in r"[\[\], é0-2n-]{0,12}") {
        match expand(&text) {
            Ok(names) => prop_assert_eq!(Ok(names.len()), count(&text)),
            Err(error) => prop_assert!(text.is_char_boundary(error.offset)),
        }
    }
}
