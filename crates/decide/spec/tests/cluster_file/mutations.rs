use proptest::{prelude::*, sample::select};

use crate::{EVERY_KEY, GPU_IB, MINIMAL, THREE_PC, UNMANAGED, seeded, source};

const INSERTS: &[&str] = &[
    "",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    ",",
    ".",
    "-",
    "=",
    ":",
    "–",
    "#",
    "\n",
    "\r",
    "\t",
    "\0",
    "\u{1b}",
    "\u{9b}",
    "\u{202e}",
    "“",
    "\u{3000}",
    "\u{301}",
    "é",
    "\\n",
    "\\u001b",
    "0",
    "99999999999999999999",
    "[1-3]",
    "\"\"\"",
    "[[nodes]]\n",
];

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_damaged_example_parses_or_gets_a_safe_report(
        example in select(&[EVERY_KEY, GPU_IB, MINIMAL, THREE_PC, UNMANAGED][..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, select(INSERTS)), 1..3),
    ) {
        let mut text: Vec<char> = example.chars().collect();
        for (at, cut, insert) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + cut), insert.chars());
        }
        let source = source(&String::from_iter(text));
        if let Err(error) = source.parse() {
            let raw = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
            prop_assert!(!error.to_string().contains(raw));
            prop_assert!(error.line().is_some() && !error.help().is_empty());
        }
    }
}
