//! What a port's cable says of itself.

use protocol::hca::Cable;

use super::tools::{Tool, field};
use crate::process::run_for;

const SECONDS: u64 = 20;

/// For ConnectX-4 and later, whose ports each have a PCI function.
pub fn of_function(address: &str) -> Option<Cable> {
    parse_mstlink(&Tool::Link.run(&["-d", address, "-m"], SECONDS).ok()?.stdout)
}

/// The kernel reads a cable only through an Ethernet interface.
pub fn of_interface(name: &str) -> Option<Cable> {
    parse_ethtool(&run_for(&["ethtool", "-m", name], SECONDS).ok()?)
}

fn parse_mstlink(text: &str) -> Option<Cable> {
    // It colours values even in a pipe, and ends the colour at the start of the next line.
    let mut pieces = text.split_once("Module Info")?.1.split('\x1b');
    let first = pieces.next().unwrap_or_default().to_owned();
    let text = pieces.fold(first, |text, piece| text + piece.split_once('m').map_or("", |(_, rest)| rest));
    let value = |name| field(&text, name).map(str::to_owned);
    Some(Cable {
        vendor: value("Vendor Name"),
        part: value("Vendor Part Number")?,
        serial: value("Vendor Serial Number"),
        kind: value("Cable Type"),
        metres: field(&text, "Transfer Distance [m]").and_then(metres),
    })
}

fn parse_ethtool(text: &str) -> Option<Cable> {
    let value = |name| field(text, name).map(str::to_owned);
    let kind = field(text, "Transmitter technology").or(field(text, "Connector"));
    Some(Cable {
        vendor: value("Vendor name"),
        part: value("Vendor PN")?,
        serial: value("Vendor SN"),
        kind: kind.and_then(|kind| Some(kind.split_once('(')?.1.strip_suffix(')')?.to_owned())),
        metres: ["Length (Copper or Active cable)", "Length (Copper)"]
            .iter()
            .find_map(|name| metres(field(text, name)?)),
    })
}

fn metres(text: &str) -> Option<f64> {
    text.trim_end_matches('m').parse().ok().filter(|&metres: &f64| metres > 0.0 && metres.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_tools_name_a_cable_and_an_empty_cage_has_none() {
        let module = |part: &str| {
            format!(
                "State       : \x1b[32mActive\n\x1b[0m\nModule Info\n-----------\nCable Type   : \x1b[32mPassive copper cable\n\
                 \x1b[0mVendor Name  : Mellanox\nVendor Part Number : {part}\nTransfer Distance [m] : 1.5\n"
            )
        };
        let cable = parse_mstlink(&module("MCP1650-H01AE30")).unwrap();
        assert_eq!(cable.to_string(), "Mellanox MCP1650-H01AE30, Passive copper cable, 1.5 m");
        assert_eq!(parse_mstlink(&module("N/A")), None);
        let ethtool = "\tLength (Copper or Active cable) : 3m\n\tTransmitter technology : 0xa0 (Copper cable unequalized)\n\
            \tVendor name : Mellanox\n\tVendor PN : MC2207128-003\n";
        assert_eq!(
            parse_ethtool(ethtool).unwrap().to_string(),
            "Mellanox MC2207128-003, Copper cable unequalized, 3 m"
        );
    }
}
