//! Node names for hosts whose own names may be long, repeated or unusable.

use std::collections::{HashMap, HashSet};

use nodeset::NodeName;

/// The name without its domain, if that can be a node's name.
pub fn short(host: &str) -> Option<&str> {
    host.split('.').next().filter(|name| name.parse::<NodeName>().is_ok())
}

/// One distinct node name for each host: its short name, with a number where hosts share that name.
pub fn distinct(hosts: &[&str]) -> Vec<String> {
    // The resolver ignores case.
    let mut claims: HashMap<String, usize> = HashMap::new();
    for name in hosts.iter().filter_map(|host| short(host)) {
        *claims.entry(name.to_ascii_lowercase()).or_default() += 1;
    }
    let mut taken: HashSet<String> = claims.keys().cloned().collect();
    let mut last_numbers: HashMap<String, usize> = HashMap::new();
    let name_for = |host: &&str| {
        let stem = match short(host) {
            Some(name) if claims[&name.to_ascii_lowercase()] == 1 => return name.to_owned(),
            Some(name) if name.len() < 50 => name.to_ascii_lowercase(),
            _ => "node".to_owned(),
        };
        let dash = if stem.ends_with(|c: char| c.is_ascii_digit()) { "-" } else { "" };
        let number = last_numbers.entry(stem.clone()).or_default();
        loop {
            *number += 1;
            let name = format!("{stem}{dash}{number}");
            if taken.insert(name.clone()) {
                return name;
            }
        }
    };
    hosts.iter().map(name_for).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_only_what_needs_it() {
        let hosts = ["debian", "Debian.lan", "debian1", "localhost", "a.example.org", "x;y", "n1", "n1"];
        assert_eq!(
            distinct(&hosts),
            ["debian2", "debian3", "debian1", "node1", "a", "node2", "n1-1", "n1-2"]
        );
    }
}
