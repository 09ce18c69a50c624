//! Keys whose value is one of a few words.

use std::sync::LazyLock;

use super::{Known, Section, release_after};
use crate::Version;

#[derive(Debug)]
pub struct Choices {
    section: Section,
    key: &'static str,
    marks: Vec<&'static str>,
    words: Vec<&'static str>,
}

/// How a release takes one word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Known,
    /// It comes with this later release.
    Early(Version),
    /// It went with this release.
    Gone(Version),
    Unknown,
}

static TABLE: LazyLock<Vec<Choices>> = LazyLock::new(|| {
    let mut section = Section::Global;
    let mut table: Vec<Choices> = Vec::new();
    for line in include_str!("choices.txt").lines().filter(|line| !line.starts_with('#')) {
        if let Some(next) = Section::of_heading(line) {
            section = next;
        } else if let Some((front, words)) = line.split_once(": ") {
            let mut front = front.split(' ');
            let key = front.next().unwrap_or_default();
            table.push(Choices { section, key, marks: front.collect(), words: words.split(' ').collect() });
        } else if let Some(last) = table.last_mut() {
            last.words.extend(line.split_whitespace());
        }
    }
    table
});

impl Known {
    pub fn choices(&self) -> Option<&'static Choices> {
        TABLE.iter().find(|choices| choices.section == self.section && choices.key == self.name)
    }
}

impl Choices {
    /// The words of a value that this release looks at.
    pub fn items<'v>(&self, value: &'v str, version: Version) -> Vec<&'v str> {
        if self.turns_off(value, version) {
            Vec::new()
        } else if self.marks.contains(&"many") {
            value.split(',').filter(|item| !item.is_empty()).collect()
        } else {
            vec![value]
        }
    }

    /// The plugins called `none` went with 23.11, and Slurm looks for the word instead.
    fn turns_off(&self, value: &str, version: Version) -> bool {
        if !self.marks.contains(&"anynone") || version < Version::new(23, 11) {
            return false;
        }
        let value = value.to_ascii_lowercase();
        if self.key == "TopologyPlugin" && version >= Version::new(25, 5) {
            return ["none", "default"].contains(&value.strip_prefix("topology/").unwrap_or(&value));
        }
        value.contains("none")
    }

    /// Whether the words name plugins, of which a site may have its own.
    pub fn are_plugins(&self) -> bool {
        self.kind().is_some()
    }

    /// Whether a word that it does not know keeps this release from starting.
    pub fn are_enforced(&self, version: Version) -> bool {
        let since = self.marks.iter().find_map(|mark| release_after(mark, '!'));
        !self.marks.contains(&"harmless") && since.is_none_or(|since| since <= version)
    }

    pub fn standing(&self, item: &str, version: Version) -> Standing {
        let name = match self.kind() {
            Some(kind) => item.strip_prefix(kind).or(self.may_be_bare(version).then_some(item)),
            None => Some(item),
        };
        let Some(word) = name.and_then(|name| self.words.iter().find(|word| self.matches(word, name))) else {
            return Standing::Unknown;
        };
        match (release_after(word, '+'), release_after(word, '-')) {
            (Some(added), _) if version < added => Standing::Early(added),
            (_, Some(removed)) if removed <= version => Standing::Gone(removed),
            _ => Standing::Known,
        }
    }

    /// What one may write in this release, spelt in full.
    pub fn offered(&self, version: Version) -> Vec<String> {
        let kind = self.kind().filter(|&kind| kind != "mpi/").unwrap_or_default();
        let plain = self.words.iter().map(|word| without_release(word)).filter(|word| !word.ends_with('*'));
        let works = |item: &String| {
            self.standing(item, version) == Standing::Known
                && super::value_problem(self.key, item, version).is_none()
        };
        plain.map(|word| format!("{kind}{word}")).filter(works).collect()
    }

    fn kind(&self) -> Option<&'static str> {
        self.marks.iter().copied().find(|mark| mark.ends_with('/'))
    }

    fn may_be_bare(&self, version: Version) -> bool {
        let bare = self.marks.iter().find(|mark| mark.starts_with("bare"));
        bare.is_some_and(|mark| release_after(mark, '+').is_none_or(|since| since <= version))
    }

    fn matches(&self, word: &str, name: &str) -> bool {
        let word = without_release(word);
        let (word, name) = match word.strip_suffix('*') {
            Some(start) => (start, name.get(..start.len()).unwrap_or_default()),
            None => (word, name),
        };
        if self.kind().is_some() { word == name } else { word.eq_ignore_ascii_case(name) }
    }
}

fn without_release(word: &str) -> &str {
    word.split(['+', '-']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_belongs_to_a_key() {
        for choices in TABLE.iter() {
            let known = super::super::lookup(choices.section, choices.key);
            assert_eq!(known.map(|known| known.name), Some(choices.key));
            assert!(!choices.offered(Version::NEWEST).is_empty(), "{}", choices.key);
        }
    }
}
