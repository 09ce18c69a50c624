//! The names and labels of treydock/infiniband_exporter 0.10, and the shorter `infiniband_port_*` for adapters.

use fabric::{
    End, Failure, Kind, Node, PortState, Rate, Speed,
    counters::{Counter, Reading},
};

use super::{Fabrics, Family, Lines, lines::Series};
use crate::{api::LinkState, status::Subnet};

type DeviceWriter = Box<dyn Fn(&mut Lines, &Subnet, &Node) + Send>;

/// Ports in one step. Their lines fit into what a piece has to spare.
const BATCH: usize = 64;

const COUNTERS: [(Counter, &str); 22] = [
    (Counter::XmitBytes, "transmit_data_bytes"),
    (Counter::RcvBytes, "receive_data_bytes"),
    (Counter::XmitPackets, "transmit_packets"),
    (Counter::RcvPackets, "receive_packets"),
    (Counter::UnicastXmitPackets, "unicast_transmit_packets"),
    (Counter::UnicastRcvPackets, "unicast_receive_packets"),
    (Counter::MulticastXmitPackets, "multicast_transmit_packets"),
    (Counter::MulticastRcvPackets, "multicast_receive_packets"),
    (Counter::SymbolError, "symbol_error"),
    (Counter::LinkErrorRecovery, "link_error_recovery"),
    (Counter::LinkDowned, "link_downed"),
    (Counter::RcvErrors, "receive_errors"),
    (Counter::RcvRemotePhysicalErrors, "receive_remote_physical_errors"),
    (Counter::RcvSwitchRelayErrors, "receive_switch_relay_errors"),
    (Counter::XmitDiscards, "transmit_discards"),
    (Counter::XmitConstraintErrors, "transmit_constraint_errors"),
    (Counter::RcvConstraintErrors, "receive_constraint_errors"),
    (Counter::LocalLinkIntegrityErrors, "local_link_integrity_errors"),
    (Counter::ExcessiveBufferOverrunErrors, "excessive_buffer_overrun_errors"),
    (Counter::Vl15Dropped, "vl15_dropped"),
    (Counter::XmitWait, "transmit_wait"),
    (Counter::Qp1Dropped, "qp1_dropped"),
];
const SHORT_COUNTERS: [(Counter, &str); 5] = [
    (Counter::XmitBytes, "transmit_data_bytes"),
    (Counter::RcvBytes, "receive_data_bytes"),
    (Counter::SymbolError, "symbol_error"),
    (Counter::LinkErrorRecovery, "link_error_recovery"),
    (Counter::LinkDowned, "link_down"),
];

pub fn families(fabrics: &Fabrics) -> Vec<Family> {
    let mut families = Vec::new();
    for (kind, word) in [(Kind::Switch, "switch"), (Kind::Host, "hca")] {
        for (counter, name) in COUNTERS {
            let name = format!("infiniband_{word}_port_{name}_total");
            families.push(counters(fabrics, kind, name, counter, |series, _, _| series));
        }
        families.extend(devices(fabrics, kind, word));
    }
    for (counter, name) in SHORT_COUNTERS {
        let name = format!("infiniband_port_{name}_total");
        families.push(counters(fabrics, Kind::Host, name, counter, |series, subnet, end| {
            subnet.layout.known.node(end.guid).into_iter().fold(series, adapter_labels)
        }));
    }
    let help = "1 is Down, 2 Init, 3 Armed and 4 Active.";
    families.push(of_each(
        fabrics,
        Kind::Host,
        "infiniband_port_state".to_owned(),
        help,
        |lines, subnet, node| {
            for (end, port) in node.outer_ports() {
                let is_down = subnet
                    .layout
                    .link_at(end)
                    .is_some_and(|link| subnet.layout.links[link].state == LinkState::Down);
                if let Some(state) =
                    port.status.map(|status| status.state).or(is_down.then_some(PortState::Down))
                {
                    adapter_labels(lines.series().port(end), node).integer(state as u8 + 1);
                }
            }
        },
    ));
    families
}

/// Also for the devices that have gone.
fn of_each(
    fabrics: &Fabrics,
    kind: Kind,
    name: String,
    help: impl Into<String>,
    write: impl Fn(&mut Lines, &Subnet, &Node) + Send + 'static,
) -> Family {
    let count = |subnet: &Subnet| subnet.layout.known.nodes().len();
    fabrics.family(name, help, count, move |lines, subnet, place| {
        let node = &subnet.layout.known.nodes()[place];
        if node.kind == kind {
            write(lines, subnet, node);
        }
    })
}

/// Of the ports that have a cable, or had one.
fn readings<'a>(subnet: &'a Subnet, node: &'a Node) -> impl Iterator<Item = &'a Reading> {
    let first = node.outer_ports().find_map(|(end, _)| subnet.layout.port_at(end));
    let from_there = first.and_then(|first| subnet.counters.readings.get(first..)).unwrap_or_default();
    let own = from_there.iter().take_while(|reading| reading.end.guid == node.guid);
    own.filter(|reading| node.port(reading.end.port).is_some_and(|port| port.peer.is_some()))
}

fn counters(
    fabrics: &Fabrics,
    kind: Kind,
    name: String,
    counter: Counter,
    more: impl for<'a> Fn(Series<'a>, &Subnet, End) -> Series<'a> + Send + 'static,
) -> Family {
    let batches = move |subnet: &Subnet| subnet.layout.cabled_ports(kind).len().div_ceil(BATCH);
    let mut values = Vec::with_capacity(BATCH);
    fabrics.family(name, format!("The port's {}.", counter.name()), batches, move |lines, subnet, batch| {
        // Each value is a cache miss. Fetched in a loop of their own, they overlap.
        let ports = subnet.layout.cabled_ports(kind)[batch * BATCH..].iter().take(BATCH);
        values.extend(ports.filter_map(|&(end, at)| {
            let counters = &subnet.counters.readings.get(at as usize)?.counters;
            // A counter that has stopped would show a rate of zero.
            Some((end, counters.get(counter).filter(|_| !counters.is_saturated(counter))?))
        }));
        for (end, value) in values.drain(..) {
            let series = more(lines.series().port(end), subnet, end);
            match u64::try_from(value) {
                Ok(value) => series.integer(value),
                Err(_) => series.integer(value),
            }
        }
    })
}

fn adapter_labels<'a>(series: Series<'a>, node: &Node) -> Series<'a> {
    let host = node.host_name();
    let device =
        host.and(node.description.split_once(' ')).map_or(node.description.as_str(), |(_, rest)| rest.trim());
    series.label("host", host.unwrap_or_default()).label("device", device)
}

fn devices(fabrics: &Fabrics, kind: Kind, word: &'static str) -> Vec<Family> {
    let of_present = |name: &str, help: &str, write: DeviceWriter| {
        of_each(fabrics, kind, format!("infiniband_{word}_{name}"), help, move |lines, subnet, node| {
            subnet.layout.seen.node(node.guid).into_iter().for_each(|node| write(lines, subnet, node));
        })
    };
    let lid = |series: Series<'_>, name, lid: Option<u16>| match lid {
        Some(lid) => series.number(name, lid).integer(1),
        None => series.label(name, "").integer(1),
    };
    let info = move |lines: &mut Lines, _: &Subnet, node: &Node| {
        lid(lines.series().guid("guid", node.guid).label(word, &node.name()), "lid", node.lid());
    };
    let uplinks = move |lines: &mut Lines, subnet: &Subnet, node: &Node| {
        let seen = &subnet.layout.seen;
        for (near, far, other) in
            node.cabled().filter_map(|(near, far)| Some((near, far, seen.node(far.guid)?)))
        {
            let series = lines.series().port(near).label(word, &node.name()).label("uplink", &other.name());
            let series = series
                .guid("uplink_guid", far.guid)
                .label("uplink_type", ["SW", "CA", "RT"][other.kind as usize]);
            lid(series.number("uplink_port", far.port), "uplink_lid", seen.lid(far));
        }
    };
    let rates = |bytes: fn(Rate) -> u64| {
        Box::new(move |lines: &mut Lines, subnet: &Subnet, node: &Node| {
            let rate = |end: End| Some((end, bytes(subnet.layout.links[subnet.layout.link_at(end)?].rate?)));
            let mut rates = node.cabled().filter_map(|(near, _)| rate(near));
            match kind {
                Kind::Switch => rates.for_each(|(end, rate)| lines.series().port(end).integer(rate)),
                _ => rates
                    .next()
                    .into_iter()
                    .for_each(|(_, rate)| lines.series().guid("guid", node.guid).integer(rate)),
            }
        })
    };
    let failures = |is_timeout: bool| {
        Box::new(move |lines: &mut Lines, subnet: &Subnet, node: &Node| {
            if subnet.is_live {
                let has_failed =
                    failures(subnet, node).any(|failure| (failure == Failure::NoAnswer) == is_timeout);
                lines.series().guid("guid", node.guid).label("collector", word).integer(u8::from(has_failed));
            }
        })
    };
    let port = if kind == Kind::Switch { "port_" } else { "" };
    vec![
        of_present("info", "The device's name and LID.", Box::new(info)),
        of_present("uplink_info", "What is at the other end of the port's cable.", Box::new(uplinks)),
        of_present(
            &format!("{port}rate_bytes_per_second"),
            "The link's rate of data.",
            rates(Rate::bytes_per_second),
        ),
        of_present(
            &format!("{port}raw_rate_bytes_per_second"),
            "The link's rate of signals.",
            rates(raw_bytes_per_second),
        ),
        of_present(
            "collect_error",
            "Whether its counters could not be read, though not for silence.",
            failures(false),
        ),
        of_present("collect_timeout", "Whether it left a request for counters unanswered.", failures(true)),
    ]
}

pub fn failures<'a>(subnet: &'a Subnet, node: &'a Node) -> impl Iterator<Item = Failure> {
    readings(subnet, node).filter_map(|reading| reading.failure)
}

/// With the line code. From HDR on, infiniband_exporter gives the rate of data.
fn raw_bytes_per_second(rate: Rate) -> u64 {
    let lane_kilobits = match rate.speed {
        Speed::Sdr => 2_500_000,
        Speed::Ddr => 5_000_000,
        Speed::Qdr => 10_000_000,
        Speed::Fdr10 => 10_312_500,
        Speed::Fdr => 14_062_500,
        Speed::Edr => 25_781_250,
        Speed::Hdr | Speed::Ndr | Speed::Xdr => return rate.bytes_per_second(),
    };
    rate.width.lanes() * lane_kilobits * 125
}
