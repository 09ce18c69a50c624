//! Guesses a subnet from addresses alone.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

pub const GUESSED: &str = "A guess: the smallest subnet, from /24 up, that holds the addresses.";

/// The note for a subnet that was guessed, or could not be.
pub fn doubt(guess: Option<Ipv4Net>) -> String {
    match guess {
        Some(subnet) => format!("the subnet {subnet} is a guess; compare it with `ip address` on a node"),
        None => "fill in `subnet`: no address shows what it is".to_owned(),
    }
}

/// Whether other machines could reach a node at this address.
pub fn is_usable(address: Ipv4Addr) -> bool {
    !(address.is_loopback() || address.is_multicast() || address.is_unspecified() || address.is_broadcast())
}

/// Whether a node of `subnet` may have this address.
pub fn has_host(subnet: Ipv4Net, address: Ipv4Addr) -> bool {
    let is_an_end = subnet.prefix_len() < 31 && [subnet.network(), subnet.broadcast()].contains(&address);
    subnet.contains(&address) && !is_an_end
}

/// The smallest subnet from /24 to /8 that holds all the addresses.
pub fn around(addresses: &[Ipv4Addr]) -> Option<Ipv4Net> {
    let first = *addresses.first()?;
    let mut subnets = (8..=24).rev().filter_map(|prefix| Some(Ipv4Net::new(first, prefix).ok()?.trunc()));
    subnets.find(|&subnet| addresses.iter().all(|&address| has_host(subnet, address)))
}

/// Like [`around`], for the addresses in the /8 that holds most of them.
pub fn around_most(addresses: &[Ipv4Addr]) -> Option<Ipv4Net> {
    let mut counts = [0_usize; 256];
    addresses.iter().for_each(|address| counts[usize::from(address.octets()[0])] += 1);
    let typical = addresses.iter().max_by_key(|address| counts[usize::from(address.octets()[0])])?;
    let widest = Ipv4Net::new(*typical, 8).ok()?.trunc();
    around(&addresses.iter().copied().filter(|&address| has_host(widest, address)).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_only_as_far_as_needed() {
        for (addresses, subnet) in [
            ("10.0.0.1 10.0.0.2", "10.0.0.0/24"),
            ("10.0.0.1 10.0.3.1", "10.0.0.0/22"),
            ("10.0.0.255", "10.0.0.0/23"),
            ("192.0.2.1 10.0.0.1 10.0.0.2", "10.0.0.0/24"),
        ] {
            let addresses: Vec<_> = addresses.split(' ').map(|address| address.parse().unwrap()).collect();
            assert_eq!(around_most(&addresses).unwrap().to_string(), subnet);
        }
    }
}
