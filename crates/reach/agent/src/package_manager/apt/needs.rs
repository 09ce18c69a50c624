//! What installed packages depend on.

use std::collections::{BTreeSet, HashMap};

use crate::{error::Result, process::run};

pub fn with_dependencies(names: &[String]) -> Result<BTreeSet<String>> {
    let format = "--showformat=${Package}\t${Provides}\t${Depends},${Pre-Depends}\n";
    Ok(closure(&run(&["dpkg-query", "--show", format])?, names))
}

/// All of `a | b (>= 1), c:any`.
fn names_in(field: &str) -> impl Iterator<Item = &str> {
    field.split([',', '|']).filter_map(|entry| entry.trim().split([' ', ':']).next())
}

fn closure(listing: &str, names: &[String]) -> BTreeSet<String> {
    let mut by_name: HashMap<&str, Vec<(&str, &str)>> = HashMap::new();
    for line in listing.lines() {
        let [package, provides, depends] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
        for name in names_in(provides).chain([package]).filter(|name| !name.is_empty()) {
            by_name.entry(name).or_default().push((package, depends));
        }
    }
    let (mut found, mut open) = (BTreeSet::new(), Vec::from_iter(names.iter().map(String::as_str)));
    while let Some(name) = open.pop() {
        for (package, depends) in by_name.remove(name).unwrap_or_default() {
            if found.insert(package.to_owned()) {
                open.extend(names_in(depends));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_and_other_names_are_followed() {
        let listing = "a\t\tb (>= 1) | gone, awk,perl:any\nb\t\ta,\nmawk\tawk\t,\nperl\t\t,\nother\t\ta,\n";
        assert_eq!(Vec::from_iter(closure(listing, &["a".into()])), ["a", "b", "mawk", "perl"]);
    }
}
