//! `bench mpi`: ping-pong and all-reduce, within a node and between nodes.

use std::collections::HashMap;

use checks::bench::{
    Figure, PingPong, Transport, Unit, bench_failed, mpi_slow, mpi_wrong_transport, unhindered,
};
use connection::Error;
use nodeset::NodeName;
use protocol::{bench::FindPort, wire::Exec};
use serde::Serialize;

use super::{
    Outcome, Request,
    launch::{Launcher, Needs},
};

/// Ranks that spin on one core take turns by the millisecond, so past this share their times say nothing.
const MOST_CPU_WAIT: f64 = 0.25;

#[derive(Debug, Clone, Default, Serialize)]
pub struct MpiResults {
    pub library: Option<String>,
    pub launcher: String,
    pub ping_pong: Vec<PingPong>,
    pub all_reduce: Vec<AllReduce>,
}

#[derive(Debug, Clone, Serialize)]
pub struct AllReduce {
    pub ranks: u32,
    pub nodes: usize,
    pub bytes: u64,
    pub seconds: f64,
    pub cpu_wait: f64,
}

pub fn mpi(request: &Request) -> Result<Outcome<MpiResults>, Error> {
    let mut launcher = Launcher::open(request, Needs { seats: &<[_]>::len, users: None, minutes: 15 })?;
    let mut results = MpiResults { launcher: launcher.name(), ..MpiResults::default() };
    let nodes = launcher.seats.len();
    measure(&mut launcher, 1, 2, &mut results)?;
    if nodes > 1 {
        measure(&mut launcher, nodes, nodes as u32, &mut results)?;
    }
    let mut site = launcher.site;
    if nodes == 1 {
        site.report.skipped.push(mpi_slow::RULE.skipped("there is only one node to measure"));
    }
    let network = request.cluster.mpi_network();
    // Nodes that are off that network rightly use the main one.
    let is_on_it =
        |node: &&spec::Node| request.cluster.ports(node).any(|port| port.network.name == network.name);
    let all_are_on_it = site.nodes.iter().all(is_on_it);
    let is_right = |address| network.subnet.contains(&address) || !all_are_on_it;
    site.report.findings.extend(mpi_wrong_transport::check(&results.ping_pong, &network.name, is_right));
    site.report.findings.extend(mpi_slow::check(&results.ping_pong));
    let names: Vec<_> = site.nodes.iter().map(|node| node.name.to_string()).collect();
    let figures = figures(&results, &names);
    Ok(site.finish(&mpi_slow::RULE, results, figures))
}

fn measure(launcher: &mut Launcher, nodes: usize, ranks: u32, results: &mut MpiResults) -> Result<(), Error> {
    let names: Vec<_> = launcher.seats[..nodes].iter().map(|seat| seat.node.clone()).collect();
    let range = nodeset::fold(&names);
    launcher.site.connection.progress(&format!("{ranks} ranks on {range}"));
    let output = launcher.run_builtin(nodes, ranks, &["messages"], 300)?.output;
    if !output.succeeded() {
        let finding =
            bench_failed::finding(&format!("an MPI job fails on {range}"), &names, &output.complaint());
        launcher.site.report.findings.push(finding);
        return Ok(());
    }
    let asking = names.iter().map(|node| (node.clone(), Exec::new(["uname", "-n"], 20)));
    let answers = launcher.site.connection.ask_each(asking);
    let nodes_by_host: HashMap<_, _> =
        answers.iter().map(|(node, said)| (said.stdout.trim(), node)).collect();
    let hosts = output.stdout.lines().filter_map(|line| line.strip_prefix("host "));
    let places: Vec<_> = hosts.map(|host| nodes_by_host.get(host).copied()).collect();
    let mut pairs = Vec::new();
    for line in output.stdout.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["library", ..] => {
                results.library = Some(line.split_whitespace().skip(1).collect::<Vec<_>>().join(" "))
            }
            ["pair", ref words @ ..] => pairs.extend(ping_pong(words, &places)),
            ["allreduce", bytes, seconds, cpu_wait, "0"] => {
                if let (Ok(bytes), Ok(seconds), Ok(cpu_wait)) =
                    (bytes.parse(), seconds.parse(), cpu_wait.parse())
                {
                    results.all_reduce.push(AllReduce { ranks, nodes, bytes, seconds, cpu_wait });
                }
            }
            ["allreduce", bytes, ..] => {
                let why = format!("the sums of {bytes} bytes are not the known ones");
                launcher.site.report.findings.push(bench_failed::finding(
                    "an all-reduce is wrong",
                    &names,
                    &why,
                ));
            }
            _ => {}
        }
    }
    if pairs.is_empty() {
        let finding = bench_failed::finding(
            &format!("an MPI job on {range} gave no figures"),
            &names,
            &output.complaint(),
        );
        launcher.site.report.findings.push(finding);
    }
    name_interfaces(launcher, &mut pairs);
    results.ping_pong.extend(pairs.into_iter().map(|(_, pair)| pair));
    Ok(())
}

/// The words of a `pair` line of bench.c, and the node that printed it.
fn ping_pong(words: &[&str], places: &[Option<&NodeName>]) -> Option<(NodeName, PingPong)> {
    let [from, to, latency, bandwidth, cpu_wait, way, address, busiest_port, gigabits, infiniband] = *words
    else {
        return None;
    };
    let place = |rank: &str| *places.get(rank.parse::<usize>().ok()?)?;
    let (from, to) = (place(from)?, place(to)?);
    let transport = match way {
        "tcp" => Transport::Tcp,
        "rdma" => Transport::Rdma,
        _ if from == to => Transport::SharedMemory,
        _ => Transport::Other,
    };
    let (is_tcp, is_rdma) = (transport == Transport::Tcp, transport == Transport::Rdma);
    let rdma_speed = gigabits.parse().ok().filter(|&rate: &f64| rate > 0.0).map(|rate| rate * 1e9 / 8.0);
    let pair = PingPong {
        from: from.to_string(),
        to: to.to_string(),
        latency: latency.parse().ok()?,
        bandwidth: bandwidth.parse().ok()?,
        cpu_wait: cpu_wait.parse().ok()?,
        transport,
        device: is_rdma.then(|| busiest_port.to_owned()),
        address: address.parse().ok().filter(|_| is_tcp),
        link_speed: rdma_speed.filter(|_| is_rdma && from != to),
        idle_port: (is_tcp && infiniband != "-").then(|| infiniband.to_owned()),
    };
    Some((from.clone(), pair))
}

fn name_interfaces(launcher: &Launcher, pairs: &mut [(NodeName, PingPong)]) {
    let calls =
        pairs.iter().filter_map(|(node, pair)| Some((node.clone(), FindPort { address: pair.address? })));
    let answers = launcher.site.connection.fleet.call_each(calls);
    let over_tcp = pairs.iter_mut().map(|(_, pair)| pair).filter(|pair| pair.address.is_some());
    for (pair, (_, answer)) in over_tcp.zip(answers) {
        if let Ok(port) = answer {
            (pair.device, pair.link_speed) =
                (Some(port.interface), port.speed.filter(|_| pair.from != pair.to));
        }
    }
}

fn figures(results: &MpiResults, names: &[String]) -> Vec<Figure> {
    let time = |name, nodes, value: f64, cpu_wait| Figure {
        name,
        nodes,
        unit: Unit::Seconds,
        value,
        at_best: if cpu_wait > MOST_CPU_WAIT { 0.0 } else { value },
    };
    let mut figures = Vec::new();
    for PingPong { from, to, latency, bandwidth, cpu_wait, .. } in results.ping_pong.iter().cloned() {
        let place = if from == to { format!("within {from}") } else { format!("between {from} and {to}") };
        let (nodes, at_best) = (vec![from, to], unhindered(bandwidth, cpu_wait));
        figures.push(time(format!("latency {place}"), nodes.clone(), latency, cpu_wait));
        figures.push(Figure {
            name: format!("bandwidth {place}"),
            nodes,
            unit: Unit::BytesPerSecond,
            value: bandwidth,
            at_best,
        });
    }
    for AllReduce { ranks, nodes, bytes, seconds, cpu_wait } in results.all_reduce.iter().cloned() {
        let nodes = names[..nodes].to_vec();
        let name = format!("all-reduce of {bytes} bytes, {ranks} ranks on {}", nodeset::fold(&nodes));
        figures.push(time(name, nodes, seconds, cpu_wait));
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counters_name_the_transport() {
        let (a, b) = ("a".parse().unwrap(), "b".parse().unwrap());
        let read =
            |line: &str| ping_pong(&line.split(' ').collect::<Vec<_>>(), &[Some(&a), Some(&b)]).unwrap().1;
        let rdma = read("0 1 1e-06 1.1e+10 0 rdma 10.0.0.1 mlx5_0:1 100 mlx5_0:1");
        assert_eq!((rdma.transport, rdma.link_speed, rdma.address), (Transport::Rdma, Some(12.5e9), None));
        let tcp = read("0 1 2e-05 1e+08 0 tcp 10.0.0.1 - 0 mlx5_0:1");
        assert_eq!((tcp.transport, tcp.idle_port.as_deref()), (Transport::Tcp, Some("mlx5_0:1")));
        assert_eq!(read("0 0 2e-07 1e+10 0 unseen - - 0 -").transport, Transport::SharedMemory);
        assert_eq!(read("0 1 2e-07 1e+10 0 unseen - - 0 -").transport, Transport::Other);
    }
}
