//! What dpkg has on record.

use std::collections::{BTreeMap, BTreeSet};

use crate::{error::Result, process::run};

#[derive(Default)]
pub struct Installed {
    pub versions: BTreeMap<String, String>,
    provided: BTreeSet<String>,
    /// Cut off while their files were being unpacked or deleted.
    pub(super) half_unpacked: BTreeSet<String>,
    /// They have their files, but do not work yet, or no longer.
    unconfigured: BTreeSet<String>,
    /// Marked for removal, and not yet gone.
    pub(super) going: BTreeSet<String>,
    /// Removed, but for their configuration files.
    pub(super) remnants: BTreeSet<String>,
}

impl Installed {
    pub fn read() -> Result<Self> {
        let format =
            "--showformat=${Package}\t${db:Status-Abbrev}\t${Version}\t${Provides}\t${Architecture}\n";
        Ok(Self::parse(&run(&["dpkg-query", "--show", format])?))
    }

    fn parse(listing: &str) -> Self {
        let mut all = Self::default();
        for line in listing.lines() {
            let [name, status, version, provides, architecture] = line.split('\t').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            match status.as_bytes() {
                [_, b'H', ..] | [_, _, b'R'] => drop(all.half_unpacked.insert(name.to_owned())),
                [_, b'U' | b'F', ..] => drop(all.unconfigured.insert(name.to_owned())),
                [_, b'i' | b'W' | b't', ..] => {
                    all.versions.insert(name.to_owned(), version.to_owned());
                    all.provided.insert(format!("{name}:{architecture}"));
                    let names = provides.split(',').filter_map(|entry| entry.split_whitespace().next());
                    all.provided.extend(names.map(str::to_owned));
                }
                [_, b'c', ..] => {
                    all.remnants.insert(name.to_owned());
                    continue;
                }
                _ => continue,
            }
            if status.starts_with('r') {
                all.going.insert(name.to_owned());
            }
        }
        all
    }

    pub fn has(&self, name: &str) -> bool {
        self.versions.contains_key(name) || self.provided.contains(name)
    }

    /// Whole or in part.
    pub fn has_files_of(&self, name: &str) -> bool {
        self.versions.contains_key(name) || self.half_done().any(|half| half == name)
    }

    /// Those that a run of apt has set out to install or to remove.
    pub fn half_done(&self) -> impl Iterator<Item = &String> {
        self.half_unpacked.iter().chain(&self.unconfigured).chain(&self.going)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_configured_packages_and_what_they_provide_count() {
        let installed = Installed::parse(
            "gcc\tii \t4:12\tc-compiler, cc (= 1)\tamd64\nmunge\trc \t0.5\t\tamd64\n\
             make\tiU \t4.3\t\tamd64\ng++\tiHR\t12\t\tamd64\nheld\thi \t1\t\tall\n",
        );
        let had: Vec<_> =
            ["gcc", "gcc:amd64", "cc", "munge", "make", "g++", "held"].map(|name| installed.has(name)).into();
        assert_eq!(had, [true, true, true, false, false, false, true]);
        assert_eq!(Vec::from_iter(installed.half_unpacked), ["g++"]);
    }

    #[test]
    fn a_removal_that_was_cut_off_shows_what_is_still_to_go() {
        let installed = Installed::parse(
            "a\trc \t1\t\tall\nb\trH \t1\t\tall\nc\trF \t1\t\tall\nd\tri \t1\t\tall\ne\tii \t1\t\tall\n",
        );
        assert_eq!(["a", "b", "c", "d"].map(|name| installed.has_files_of(name)), [false, true, true, true]);
        assert_eq!(Vec::from_iter(installed.going), ["b", "c", "d"]);
        assert_eq!(Vec::from_iter(installed.remnants), ["a"]);
    }
}
