use std::collections::BTreeSet;

use nodeset::{Error, evaluate, fold};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

fn names(text: &str) -> Result<Vec<String>, Error> {
    evaluate(text, |group| match group {
        "odd" => Ok(["n1", "n3", "n5"].map(String::from).to_vec()),
        _ => Err("no such group".into()),
    })
}

#[test]
fn a_set_is_read_from_left_to_right() {
    for (text, wanted) in [
        ("n[1-4]!n[2,3]", "n[1,4]"),
        ("n[1-4]!n2,n2", "n[1,3-4,2]"),
        ("n[1-4] ! @odd ! n4", "n2"),
        ("n[1-4],!n1", "n[2-4]"),
        ("n[4,3,2,1]&@odd", "n[3,1]"),
        ("@odd,n[1-2]", "n[1,3,5,2]"),
        ("n1!n1", ""),
        (" ", ""),
    ] {
        assert_eq!(fold(names(text).unwrap()), wanted, "{text}");
    }
}

#[test]
fn a_fault_has_its_offset() {
    for (text, offset, words) in [
        ("n1!", 2, "next to this `!`"),
        ("n1!!n2", 2, "next to this `!`"),
        ("n1,,n2", 3, "comma"),
        (",n1", 0, "comma"),
        ("n1,", 2, "comma"),
        ("!n1", 1, "must start with nodes"),
        ("n1, @", 4, "name is missing"),
        ("n1,@even", 3, "no such group"),
        ("@odd!n[1-", 6, "never closed"),
        ("a[1-60000],b[1-60000]", 11, "limit"),
    ] {
        let error = names(text).unwrap_err();
        assert!(error.offset == offset && error.message.contains(words), "{text}: {error:?}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_gives_names_or_a_place(text in "[n1-3é@!&, \\[\\]-]{0,12}") {
        if let Err(error) = names(&text) {
            prop_assert!(text.is_char_boundary(error.offset));
        }
    }

    #[test]
    fn the_operators_are_those_of_sets(steps in prop::collection::vec((0..3_usize, 0..9_u8, 0..5_u8), 0..8)) {
        let (mut text, mut wanted) = ("n0".to_owned(), BTreeSet::from(["n0".to_owned()]));
        for (operator, first, more) in steps {
            let range: BTreeSet<_> = (first..=first + more).map(|number| format!("n{number}")).collect();
            text += &format!("{}n[{first}-{}]", [",", "!", "&"][operator], first + more);
            wanted = [&wanted | &range, &wanted - &range, &wanted & &range][operator].clone();
        }
        prop_assert_eq!(BTreeSet::from_iter(names(&text).unwrap()), wanted);
    }
}
