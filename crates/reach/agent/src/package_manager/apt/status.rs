//! What dpkg has on record.

use std::collections::BTreeSet;

use crate::{error::Result, package_manager::Installed, process::run};

#[derive(Default)]
pub struct Status {
    pub installed: Installed,
    /// Cut off while their files were being unpacked or deleted.
    pub half_unpacked: BTreeSet<String>,
    /// Marked for removal, and not yet gone.
    pub going: BTreeSet<String>,
    /// Removed, but for their configuration files.
    pub remnants: BTreeSet<String>,
}

impl Status {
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
                [_, b'U' | b'F', ..] => drop(all.installed.half_done.insert(name.to_owned())),
                [_, b'i' | b'W' | b't', ..] => {
                    all.installed.versions.insert(name.to_owned(), version.to_owned());
                    all.installed.provided.insert(format!("{name}:{architecture}"));
                    let names = provides.split(',').filter_map(|entry| entry.split_whitespace().next());
                    all.installed.provided.extend(names.map(str::to_owned));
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
        all.installed.half_done.extend(all.half_unpacked.iter().chain(&all.going).cloned());
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_configured_packages_and_what_they_provide_count() {
        let status = Status::parse(
            "gcc\tii \t4:12\tc-compiler, cc (= 1)\tamd64\nmunge\trc \t0.5\t\tamd64\n\
             make\tiU \t4.3\t\tamd64\ng++\tiHR\t12\t\tamd64\nheld\thi \t1\t\tall\n",
        );
        let had: Vec<_> = ["gcc", "gcc:amd64", "cc", "munge", "make", "g++", "held"]
            .map(|name| status.installed.has(name))
            .into();
        assert_eq!(had, [true, true, true, false, false, false, true]);
        assert_eq!(Vec::from_iter(status.half_unpacked), ["g++"]);
    }

    #[test]
    fn a_removal_that_was_cut_off_shows_what_is_still_to_go() {
        let status = Status::parse(
            "a\trc \t1\t\tall\nb\trH \t1\t\tall\nc\trF \t1\t\tall\nd\tri \t1\t\tall\ne\tii \t1\t\tall\n",
        );
        assert_eq!(
            ["a", "b", "c", "d"].map(|name| status.installed.has_files_of(name)),
            [false, true, true, true]
        );
        assert_eq!(Vec::from_iter(status.going), ["b", "c", "d"]);
        assert_eq!(Vec::from_iter(status.remnants), ["a"]);
    }
}
