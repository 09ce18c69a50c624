//! Edits our part of a file, and leaves every other byte as it is.

use std::{collections::HashSet, net::IpAddr};

use protocol::{BLOCK_BEGIN, BLOCK_END, Place};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Block(Place),
    /// The lines of a hosts file that hold a loopback address.
    Loopback,
    /// ifupdown's IPv4 settings for this interface, whether in force or set aside.
    Stanza(String),
}

const SET_ASIDE: &[u8] = b"#Beowright# ";
const STANZA_STARTS: [&[u8]; 6] = [b"iface", b"mapping", b"auto", b"source", b"rename", b"no-"];

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Which lines are ours. A marker that lost its partner is ours alone, since nobody knows where the block ended.
fn block_mask(lines: &[&[u8]]) -> Vec<bool> {
    let mut ours = vec![false; lines.len()];
    let mut begin = None;
    for (index, line) in lines.iter().enumerate() {
        if line.starts_with(BLOCK_BEGIN.as_bytes()) {
            begin = Some(index);
            ours[index] = true;
        } else if line.starts_with(BLOCK_END.as_bytes()) {
            ours[begin.take().unwrap_or(index)..=index].fill(true);
        }
    }
    ours
}

/// The address and names of a hosts line.
fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let code = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    code.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

fn is_loopback(line: &[u8]) -> bool {
    let address = words(line).next().and_then(|word| str::from_utf8(word).ok()?.parse::<IpAddr>().ok());
    address.is_some_and(|address| address.is_loopback())
}

fn stanza_mask(lines: &[&[u8]], interface: &str) -> Vec<bool> {
    let mut inside = false;
    let belongs = |line: &&[u8]| {
        let said: Vec<_> = words(line.strip_prefix(SET_ASIDE).unwrap_or(line)).collect();
        let Some(first) = said.first() else { return false };
        if first.starts_with(b"allow-") || STANZA_STARTS.iter().any(|start| first.starts_with(start)) {
            inside = said.starts_with(&[b"iface", interface.as_bytes(), b"inet"]);
        }
        inside
    };
    lines.iter().map(belongs).collect()
}

/// Comments out an interface's stanzas, since ifupdown would apply them beside ours.
pub fn set_aside(text: &[u8], interface: &str) -> Vec<u8> {
    let lines = lines(text);
    let edited = lines.iter().zip(stanza_mask(&lines, interface)).flat_map(|(line, belongs)| {
        [if belongs && !line.starts_with(SET_ASIDE) { SET_ASIDE } else { b"" }, line]
    });
    edited.flatten().copied().collect()
}

impl Part {
    fn mask(&self, lines: &[&[u8]]) -> Vec<bool> {
        match self {
            Self::Block(_) => block_mask(lines),
            Self::Loopback => lines.iter().map(|line| is_loopback(line)).collect(),
            Self::Stanza(interface) => stanza_mask(lines, interface),
        }
    }

    pub fn extract(&self, text: &[u8]) -> Vec<u8> {
        let lines = lines(text);
        lines
            .iter()
            .zip(self.mask(&lines))
            .filter(|(_, ours)| *ours)
            .flat_map(|(line, _)| *line)
            .copied()
            .collect()
    }

    /// Puts `part` where the present one starts.
    pub fn splice(&self, text: &[u8], part: &[u8]) -> Vec<u8> {
        let lines = lines(text);
        let ours = self.mask(&lines);
        let fallback = if *self == Self::Block(Place::Last) { lines.len() } else { 0 };
        let at = ours.iter().position(|&ours| ours).unwrap_or(fallback);
        let rest = lines[at..].iter().zip(&ours[at..]).filter(|(_, ours)| !**ours).map(|(line, _)| *line);
        let mut spliced = Vec::with_capacity(text.len() + part.len());
        for piece in lines[..at].iter().copied().chain([part]).chain(rest).filter(|piece| !piece.is_empty()) {
            if spliced.last().is_some_and(|&byte| byte != b'\n') {
                spliced.push(b'\n');
            }
            spliced.extend(piece);
        }
        spliced
    }
}

/// Takes the names of our block, and `own_names`, off the loopback lines of a hosts file.
pub fn off_loopback(text: &[u8], own_names: &[String]) -> Vec<u8> {
    let block = Part::Block(Place::First).extract(text).to_ascii_lowercase();
    let own_names: Vec<_> = own_names.iter().map(|name| name.to_ascii_lowercase()).collect();
    let mut names: HashSet<&[u8]> = lines(&block).into_iter().flat_map(|line| words(line).skip(1)).collect();
    names.extend(own_names.iter().map(String::as_bytes));
    let is_node = |name: &[u8]| {
        let short = name.split(|&byte| byte == b'.').next().unwrap_or_default();
        names.contains(short.to_ascii_lowercase().as_slice())
    };

    let mut edited = Vec::with_capacity(text.len());
    for line in lines(text) {
        if !is_loopback(line) || !words(line).skip(1).any(is_node) {
            edited.extend(line);
            continue;
        }
        let kept: Vec<_> =
            words(line).take(1).chain(words(line).skip(1).filter(|name| !is_node(name))).collect();
        if kept.len() > 1 {
            edited.extend(kept.join(&b' '));
            edited.push(b'\n');
        }
    }
    edited
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use protocol::marked;

    use super::*;

    const FIRST: Part = Part::Block(Place::First);

    #[test]
    fn node_names_leave_loopback_lines_and_nothing_else_changes() {
        let found = b"127.0.0.1\tlocalhost Aura\n127.0.1.1 aura.example.org aura\n::1 ip6-localhost rympha\n\
            127.0.0.2  other # aura\n10.0.0.9 aura\n";
        let text = FIRST.splice(found, &marked(b"192.168.0.2 rympha\n"));
        let rest = FIRST.splice(&off_loopback(&text, &["aura".into()]), b"");
        assert_eq!(rest, b"127.0.0.1 localhost\n::1 ip6-localhost\n127.0.0.2  other # aura\n10.0.0.9 aura\n");
    }

    #[test]
    fn a_lost_end_marker_does_not_swallow_the_lines_after_it() {
        let text = [BLOCK_BEGIN.as_bytes(), b"\n10.0.0.9 printer\n"].concat();
        assert_eq!(FIRST.splice(&text, b""), b"10.0.0.9 printer\n");
    }

    #[test]
    fn a_block_does_not_join_an_unfinished_last_line() {
        let spliced = Part::Block(Place::Last).splice(b"a=1", &marked(b"b=2\n"));
        assert_eq!(spliced, [b"a=1\n".to_vec(), marked(b"b=2\n")].concat());
    }

    #[test]
    fn only_that_interfaces_ipv4_stanza_is_set_aside() {
        let found = "allow-hotplug eno1\niface eno1 inet static\n\taddress 10.0.0.9/24\n\n# up\n  gateway 10.0.0.1\n\
            iface eno1 inet6 auto\nauto eno10\niface eno10 inet dhcp\n";
        let edited = String::from_utf8(set_aside(found.as_bytes(), "eno1")).unwrap();
        let aside: Vec<_> = edited.lines().filter_map(|line| line.strip_prefix("#Beowright# ")).collect();
        assert_eq!(aside, ["iface eno1 inet static", "\taddress 10.0.0.9/24", "  gateway 10.0.0.1"]);
        assert_eq!(edited.replace("#Beowright# ", ""), found);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_block_comes_and_goes_without_a_trace(mut text: Vec<u8>, last: bool, body in "([a-z ]{0,9}\n){0,4}") {
            text.push(b'\n');
            let part = Part::Block(if last { Place::Last } else { Place::First });
            let block = marked(body.as_bytes());
            let with_block = part.splice(&text, &block);
            prop_assert_eq!(part.extract(&with_block), block.clone());
            prop_assert_eq!(&part.splice(&with_block, &block), &with_block);
            prop_assert_eq!(part.splice(&with_block, b""), text);
        }

        #[test]
        fn setting_aside_settles_at_once(text in "((iface|auto|mtu|#)?([ \t](eno1|eno2|inet|inet6))*\r?\n){0,8}") {
            let once = set_aside(text.as_bytes(), "eno1");
            prop_assert_eq!(&set_aside(&once, "eno1"), &once);
        }

        #[test]
        fn taking_names_off_loopback_settles_at_once(text in "((127.0.1.1|::1|10.0.0.1|#)([ \t](aura|x|aura.y|#))*\r?\n){0,6}") {
            let once = off_loopback(text.as_bytes(), &["aura".into()]);
            prop_assert_eq!(&off_loopback(&once, &["aura".into()]), &once);
        }
    }
}
