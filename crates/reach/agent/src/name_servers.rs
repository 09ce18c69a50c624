//! The name servers that come with an interface's present settings, and would go with them.

use std::fs;

use protocol::{LinkManager, Resolver};

use crate::{files::text, link, process::run};

const RESOLV_CONF: [&str; 2] = ["nameserver", "search"];

/// `networkd` is that program's record of the interface.
pub fn of(name: &str, manager: Option<LinkManager>, networkd: &str, resolver_is_plain: bool) -> Resolver {
    let said = |argv: &[&str]| run(argv).unwrap_or_default();
    match manager {
        None => Resolver::default(),
        Some(LinkManager::Netplan | LinkManager::Networkd) => {
            Resolver::from_lines(networkd, ["DNS=", "DOMAINS="])
        }
        Some(LinkManager::NetworkManager) => {
            let field = |field| said(&["nmcli", "--get-values", field, "device", "show", name]);
            Resolver::from_lists(&field("IP4.DNS"), &(field("IP4.DOMAIN") + " " + &field("IP4.SEARCHES")))
        }
        // A DHCP client may take its lines out again when it ends. Lines that a person wrote stay anyway.
        Some(LinkManager::Ifupdown) if resolver_is_plain => {
            from_resolv_conf(&if link::has_lease(name) { text("/etc/resolv.conf") } else { String::new() })
        }
        Some(LinkManager::Ifupdown) => match resolvconf_records(name) {
            records if records.is_empty() => {
                let list = |what| after_label(&said(&["resolvectl", what, name])).to_owned();
                Resolver::from_lists(&list("dns"), &list("domain"))
            }
            records => from_resolv_conf(&records),
        },
    }
}

fn from_resolv_conf(text: &str) -> Resolver {
    Resolver::from_lines(&format!("\n{text}").replace("\ndomain ", "\nsearch "), RESOLV_CONF)
}

/// Of `Link 2 (eno1): 192.0.2.53`.
fn after_label(line: &str) -> &str {
    line.split_once("):").unwrap_or_default().1
}

/// resolvconf and openresolv keep one file for each interface and protocol, such as `eno1.dhclient`.
fn resolvconf_records(name: &str) -> String {
    let folders = ["interface", "interfaces"].map(|folder| fs::read_dir(format!("/run/resolvconf/{folder}")));
    let files = folders.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    files
        .filter(|path| path.file_stem().is_some_and(|stem| stem == name))
        .map(|path| text(path) + "\n")
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_source_gives_its_servers_and_plain_domains() {
        let wanted = Resolver::from_lists("192.0.2.53 192.0.2.54", "example.org");
        assert_eq!((wanted.servers.len(), wanted.domains.len()), (2, 1));
        let record =
            "DNS=192.0.2.53 fe80::1 192.0.2.54\nDOMAINS=example.org $(id)\nROUTE_DOMAINS=other\nMDNS=no\n";
        assert_eq!(of("eno1", Some(LinkManager::Netplan), record, false), wanted);
        let conf =
            "domain example.org\n#nameserver 10.0.0.1\nnameserver 192.0.2.53\nnameserver\t192.0.2.54\n";
        assert_eq!(from_resolv_conf(conf), wanted);
        let servers = after_label("Link 2 (eno1): 192.0.2.53 192.0.2.54 192.0.2.53\n");
        assert_eq!(Resolver::from_lists(servers, "example.org | ~."), wanted);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn no_domain_can_break_out_of_a_file(list in "[ -~\n]{0,40}") {
            for domain in Resolver::from_lists(&list, &list).domains {
                prop_assert!(!domain.is_empty() && domain.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c)));
            }
        }
    }
}
