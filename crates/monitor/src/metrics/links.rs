//! Links and subnets.

use std::sync::Arc;

use fabric::{Failure, Kind, managers::Role};

use super::{Fabrics, Family, Lines, lines::Series, ports};
use crate::{
    ClusterStatus, Time,
    api::{Health, LinkState},
    status::Subnet,
};

type LinkValue = Box<dyn Fn(&Subnet, usize) -> Option<u64> + Send>;

pub fn families(status: &Arc<ClusterStatus>, fabrics: &Fabrics, now: Time) -> Vec<Family> {
    let of_links = |name: &str, help, value: LinkValue| {
        fabrics.family(format!("beowright_link_{name}"), help, link_count, move |lines, subnet, link| {
            value(subnet, link).into_iter().for_each(|value| series(lines, subnet, link).integer(value));
        })
    };
    let up = |subnet: &Subnet, link: usize| {
        let state = subnet.layout.links[link].state;
        (state != LinkState::Unknown).then_some(u64::from(state == LinkState::Active))
    };
    let degraded = |subnet: &Subnet, link: usize| {
        let is_up = subnet.layout.links[link].rate.is_some();
        is_up.then(|| u64::from(subnet.link_health(link) <= Health::Warning))
    };
    let views: Vec<_> = status.views(now).collect();
    let jobs = move |subnet: &Subnet, link: usize| {
        views.iter().find(|view| view.subnet.name == subnet.name)?.job_count(link).exact()
    };
    let mut families = vec![
        of_links("up", "Whether the link is active.", Box::new(up)),
        of_links("degraded", "Whether the link is up, but slow or otherwise at fault.", Box::new(degraded)),
        of_links("errors_last_hour", "Physical errors at both ends.", Box::new(Subnet::link_errors)),
        of_links("jobs", "Jobs whose paths cross it; approximate under adaptive routing.", Box::new(jobs)),
        fabrics.family(
            "beowright_link_utilization_ratio",
            "The busier direction's share of the rate.",
            link_count,
            |lines, subnet, link| {
                // Six places hide the trickle of management traffic, and are quick to write.
                subnet
                    .load(link)
                    .map(|load| (load * 1e6).round() / 1e6)
                    .into_iter()
                    .for_each(|load| series(lines, subnet, link).float(load));
            },
        ),
    ];
    families.extend(of_subnets(fabrics));
    families.extend(of_collectors(status, fabrics, now));
    families
}

fn link_count(subnet: &Subnet) -> usize {
    subnet.layout.links.len()
}

fn series<'a>(lines: &'a mut Lines, subnet: &Subnet, link: usize) -> Series<'a> {
    let (known, [a, b]) = (&subnet.layout.known, subnet.layout.links[link].ends);
    let near = lines.series().port(a).label("name", &known.name(a.guid));
    near.guid("peer_guid", b.guid).number("peer_port", b.port).label("peer_name", &known.name(b.guid))
}

fn of_subnets(fabrics: &Fabrics) -> Vec<Family> {
    let total = |name: &str, help: &str, value: fn(&Subnet) -> Option<f64>| {
        let subnets = fabrics.subnets.clone();
        Family::new(format!("beowright_fabric_{name}"), help, move |lines| {
            subnets.iter().for_each(|subnet| lines.put(&[("subnet", &subnet.name)], value(subnet)));
        })
    };
    fn found(subnet: &Subnet, kind: Kind) -> Option<f64> {
        (!subnet.layout.is_blind()).then(|| subnet.layout.seen.of_kind(kind).count() as f64)
    }
    fn links_down(subnet: &Subnet) -> Option<f64> {
        Some(subnet.layout.links.iter().filter(|link| link.state == LinkState::Down).count() as f64)
    }
    let subnets = fabrics.subnets.clone();
    vec![
        total("switches", "Switches that the last sweep found.", |subnet| found(subnet, Kind::Switch)),
        total("hosts", "Adapters that the last sweep found.", |subnet| found(subnet, Kind::Host)),
        total("links", "Links, with those that are down.", |subnet| Some(link_count(subnet) as f64)),
        total("links_down", "Links that were up once.", links_down),
        total(
            "tables_duration_seconds",
            "How long the last reading of the forwarding tables took.",
            |subnet| subnet.tables_seconds,
        ),
        Family::new("beowright_fabric_managers", "Subnet managers.", move |lines| {
            for (subnet, (role, state)) in subnets
                .iter()
                .flat_map(|subnet| [(subnet, (Role::Master, "master")), (subnet, (Role::Standby, "standby"))])
            {
                let count = subnet
                    .all_managers()
                    .map(|managers| managers.iter().filter(|manager| manager.is(role)).count());
                lines.put(&[("subnet", &subnet.name), ("state", state)], count.map(|count| count as f64));
            }
        }),
    ]
}

/// infiniband_exporter's account of itself, which its alert rules read. A subnet that fails is an error of discovery.
fn of_collectors(status: &Arc<ClusterStatus>, fabrics: &Fabrics, now: Time) -> Vec<Family> {
    let sources: Vec<_> = status.sources(now).filter(|source| source.name.starts_with("fabric:")).collect();
    let mut rows = Vec::new();
    for source in sources.iter().filter(|source| source.successes + source.failures > 0) {
        let subnet = fabrics.subnets.iter().find(|subnet| subnet.source == source.name);
        let name = fabrics.are_several.then(|| source.name["fabric:".len()..].to_owned());
        let times = [source.duration_seconds, source.last_success.map(f64::floor)];
        let gaps = subnet.map(|subnet| subnet.layout.seen.gaps.len() as f64);
        rows.push((
            name.clone(),
            "ibnetdiscover",
            [Some(f64::from(subnet.is_none())), gaps, times[0], times[1]],
        ));
        for (subnet, (kind, word)) in subnet
            .into_iter()
            .flat_map(|subnet| [(subnet, (Kind::Switch, "switch")), (subnet, (Kind::Host, "hca"))])
        {
            let failed: Vec<_> = subnet
                .layout
                .seen
                .of_kind(kind)
                .filter_map(|node| ports::failures(subnet, node).next())
                .collect();
            let timeouts = failed.iter().filter(|&&failure| failure == Failure::NoAnswer).count();
            rows.push((
                name.clone(),
                word,
                [Some((failed.len() - timeouts) as f64), Some(timeouts as f64), times[0], times[1]],
            ));
        }
    }
    let names = [
        ("collect_errors", "Errors in the last sweep."),
        ("collect_timeouts", "Devices that did not answer in the last sweep."),
        ("collector_duration_seconds", "How long the last sweep took."),
        ("last_execution", "When the last sweep ended."),
    ];
    let family = |(at, (name, help)): (usize, (&str, &str))| {
        let rows = rows.clone();
        Family::new(format!("infiniband_exporter_{name}"), help, move |lines| {
            for (subnet, collector, values) in &rows {
                lines.set_subnet(subnet.as_ref());
                lines.put(&[("collector", collector)], values[at]);
            }
        })
    };
    names.into_iter().enumerate().map(family).collect()
}
