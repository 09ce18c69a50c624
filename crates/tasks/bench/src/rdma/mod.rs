//! `bench rdma`: perftest between pairs of nodes, rail by rail, and nccl-tests across them.

mod ends;
mod nccl;
mod pairs;
mod perftest;

use std::collections::{BTreeSet, HashMap};

use checks::bench::{
    Figure, Unit, bench_failed,
    rdma::{Memory, NcclRun, RdmaFlow, RdmaPort, Verb, judge, node_slow, path_slow},
};
use connection::{Error, folded_lines};
use nodeset::NodeName;
use platform::Software;
use protocol::{
    Problem,
    bench::SurveyRdma,
    rdma::{Inventory, LinkLayer, PortState, RoceVersion},
};
use serde::Serialize;
use spec::{Cluster, Network, NetworkKind, Node, NodeLink};

use self::{
    ends::{End, Wanted},
    pairs::Rail,
};
use super::{Outcome, Request, meter::MOST_RETRIES, net, rounds, site::Site};

/// A pair takes nine runs, so all pairs are the rule only up to this many ports.
const FEW_PORTS: usize = 8;
/// Prints the programs that it finds, and perftest's options.
const FIND_TOOLS: &str = r#"for program; do command -v "$program"; done; ib_write_bw --help 2>&1; true"#;

#[derive(Debug, Clone)]
pub struct RdmaOptions {
    /// The file's IPoIB or RoCE network, unless named. Without one, the active ports.
    pub network: Option<String>,
    pub adapters: Vec<String>,
    pub verbs: Vec<Verb>,
    /// For each bandwidth.
    pub seconds: u32,
    pub all_pairs: bool,
    /// For perftest's greeting over TCP. 0 takes any that is free.
    pub port: u16,
}

#[derive(Debug, Clone, Serialize)]
pub struct RdmaResults {
    pub network: Option<String>,
    pub sampled: bool,
    pub ports: Vec<RdmaPort>,
    pub pairs: Vec<RdmaFlow>,
    pub nccl: Vec<NcclRun>,
}

/// What a node has to measure with.
struct Kit {
    inventory: Inventory,
    tools: String,
}

impl Kit {
    fn has(&self, program: &str) -> bool {
        self.tools.lines().any(|line| line.starts_with('/') && line.rsplit('/').next() == Some(program))
    }
}

pub fn rdma(request: &Request, options: &RdmaOptions) -> Result<Outcome<RdmaResults>, Error> {
    let cluster = request.cluster;
    let network = network(cluster, options.network.as_deref())?;
    let is_meant = |node: &&Node| {
        let is_on_it = |network: &Network| cluster.ports(node).any(|port| port.network.name == network.name);
        let is_on_it =
            network.filter(|network| matches!(network.kind, NetworkKind::Roce(_))).is_none_or(is_on_it);
        is_on_it && (node.roles.compute && node.link != NodeLink::Absent || !request.selection.is_all())
    };
    let nodes: Vec<_> = request.selection.nodes(cluster).filter(is_meant).collect();
    if nodes.len() < 2 {
        let next = "name two or more with -w; a node that runs no jobs counts only when it is named";
        return Err(Error::Usage(Problem::new(
            "RDMA is measured against a peer, and there is no pair of nodes",
            next,
        )));
    }
    let mut site = Site::open(request, nodes)?;
    let kits = kits(&mut site)?;
    let (layer, version) = (layer(network, &kits, options), roce_version(network, &kits));
    let wanted = Wanted { cluster, network, layer, version, adapters: &options.adapters };
    let mut ends = equip(&mut site, &kits, &wanted)?;
    let offer = site.find_idle(true)?;
    site.need(2)?;

    let port_count: usize = site.nodes.iter().map(|node| ends[&node.name].len()).sum();
    let takes_all = options.all_pairs || port_count <= FEW_PORTS;
    if let Some(offer) = offer {
        let rounds =
            if takes_all { site.nodes.len() } else { 3 } * site.nodes.len().div_ceil(request.access.fanout);
        let runs = 15 * (rounds + MOST_RETRIES) * ends.values().map(Vec::len).max().unwrap_or(1);
        let seconds = runs as u64 * u64::from(options.seconds + 3) + nccl::SECONDS;
        site.allocate(&offer, &site.users(), u32::try_from(seconds / 60 + 2).unwrap_or(u32::MAX))?;
        site.need(2)?;
    }
    let mut rails = ends::rails(site.nodes.iter().filter_map(|node| ends.remove(&node.name)).collect());
    for alone in rails.extract_if(.., |rail| rail.len() < 2).flatten() {
        let reason = format!("{} on {} has no peer", alone.port.name(), alone.node.name);
        site.report.skipped.push(node_slow::RULE.skipped(reason));
    }

    let ports: Vec<_> = rails.iter().flatten().map(|end| end.port.clone()).collect();
    let (mut pairs, mut failures, mut unrepeated) = (Vec::new(), Vec::new(), 0);
    for (number, ends) in rails.iter().enumerate() {
        let mut rail = Rail::new(&site, ends, options);
        let rounds = if takes_all { rounds::all_pairs(ends.len()) } else { rounds::ring(ends.len()) };
        let which = if rails.len() > 1 {
            format!(" on rail {} of {}", number + 1, rails.len())
        } else {
            String::new()
        };
        for (number, round) in rounds.iter().enumerate() {
            site.connection.progress(&format!(
                "measuring RDMA{which}, round {} of {}",
                number + 1,
                rounds.len()
            ));
            rail.measure(round);
        }
        unrepeated += rail.repeat_slow_pairs();
        pairs.extend(rail.flows());
        failures.extend(rail.failures());
    }
    site.report.findings.extend(failures);
    if unrepeated > 0 {
        site.report.skipped.push(path_slow::RULE.skipped(format!(
            "{unrepeated} of the slow pairs were not measured again alone, so a shared uplink may be their cause; \
             --fanout 1 measures every pair alone"
        )));
    }
    let member = |node: NodeName| {
        let (kit, gpus) = (&kits[&node], kits[&node].inventory.gpus.len());
        (gpus > 0).then(|| nccl::Member {
            node,
            gpus,
            program: nccl::PROGRAMS.into_iter().find(|program| kit.has(program)),
        })
    };
    let members: Vec<_> = site.names().into_iter().filter_map(member).collect();
    let nccl = nccl::measure(&mut site, &members, &ports)?;

    let declared = |port: &RdmaPort| {
        declared_speed(cluster, &port.node).filter(|_| wanted.layer == LinkLayer::Infiniband)
    };
    site.report.findings.extend(judge(&ports, &pairs, &nccl, &declared));
    let sampled = !takes_all && site.nodes.len() > 3;
    let results =
        RdmaResults { network: network.map(|network| network.name.clone()), sampled, ports, pairs, nccl };
    let figures = figures(&results);
    Ok(site.finish(&node_slow::RULE, results, figures))
}

fn network<'c>(cluster: &'c Cluster, name: Option<&str>) -> Result<Option<&'c Network>, Error> {
    let first = net::network(cluster, name)?;
    if name.is_some() && !first.kind.is_rdma() {
        let next = "name one of kind ipoib or roce, or leave --network out to take the active ports";
        return Err(Error::Usage(Problem::new(format!("the network {} has no RDMA", first.name), next)));
    }
    Ok([first].into_iter().chain(&cluster.networks).find(|network| network.kind.is_rdma()))
}

fn declared_speed(cluster: &Cluster, name: &str) -> Option<f64> {
    let rate = match cluster.nodes.iter().find(|node| node.name.as_str() == name)?.link {
        NodeLink::Own(rate) => rate,
        _ => cluster.infiniband.link?,
    };
    Some(rate.bytes_per_second() as f64)
}

fn kits(site: &mut Site) -> Result<HashMap<NodeName, Kit>, Error> {
    let find =
        site.command(["sh", "-c", FIND_TOOLS, "sh", "ib_write_bw"].into_iter().chain(nccl::PROGRAMS), 60);
    let names = site.names();
    let mut tools: HashMap<_, _> =
        site.connection.ask_each(names.iter().map(|node| (node.clone(), find.clone()))).into_iter().collect();
    if let Some(failed) = tools.values().find(|output| !output.succeeded()) {
        return Err(Error::failed(format!("--setup fails: {}", failed.complaint())));
    }
    let inventories = site.connection.ask_each(names.into_iter().map(|node| (node, SurveyRdma)));
    site.forget_dropped();
    let kit = |(node, inventory)| {
        Some((tools.remove(&node).map(|output| Kit { inventory, tools: output.stdout })?, node))
    };
    Ok(inventories.into_iter().filter_map(kit).map(|(kit, node)| (node, kit)).collect())
}

/// Where the file does not say, InfiniBand if any node has such a link.
fn layer(network: Option<&Network>, kits: &HashMap<NodeName, Kit>, options: &RdmaOptions) -> LinkLayer {
    let is_named = |name: &String| {
        options.adapters.is_empty()
            || options.adapters.iter().any(|asked| asked.split(':').next() == Some(name))
    };
    let ports =
        || kits.values().flat_map(|kit| kit.inventory.ports()).filter(|(adapter, _)| is_named(&adapter.name));
    let best =
        ports().map(|(_, port)| (port.state == PortState::Down, port.layer)).min().map(|(_, layer)| layer);
    match network.map(|network| &network.kind) {
        Some(NetworkKind::Roce(_)) => LinkLayer::Ethernet,
        Some(_) => LinkLayer::Infiniband,
        None => best.unwrap_or(LinkLayer::Infiniband),
    }
}

/// Where the file does not say, the newest that all nodes have.
fn roce_version(network: Option<&Network>, kits: &HashMap<NodeName, Kit>) -> RoceVersion {
    if let Some(NetworkKind::Roce(Some(declared))) = network.map(|network| network.kind) {
        return declared;
    }
    let newest = |kit: &Kit| kit.inventory.ports().filter_map(|(_, port)| port.roce_version()).max();
    kits.values().filter_map(newest).min().unwrap_or(RoceVersion::V2)
}

/// Each node's ends. One that lacks port or program is left out, and is a finding where it should have them.
fn equip<'a>(
    site: &mut Site<'a>,
    kits: &HashMap<NodeName, Kit>,
    wanted: &Wanted,
) -> Result<HashMap<NodeName, Vec<End<'a>>>, Error> {
    let (mut equipped, mut lacking, mut lame, mut gpuless) =
        (HashMap::new(), Vec::new(), Vec::new(), Vec::new());
    for &node in &site.nodes {
        let kit = &kits[&node.name];
        match wanted.ends(node, &kit.inventory) {
            Ok(_) if !kit.has("ib_write_bw") => lacking.push((
                node.name.clone(),
                format!("the package {} is not installed", Software::Perftest.in_advice()),
            )),
            Ok(mut ends) => {
                match ends::gpu_direct(&kit.inventory, &kit.tools) {
                    _ if kit.inventory.gpus.is_empty() => {}
                    Ok(option) => {
                        ends.iter_mut().for_each(|end| end.take_nearest_gpu(&kit.inventory, option))
                    }
                    Err(why) => {
                        gpuless.push((node.name.clone(), format!("GPU memory is not measured: {why}")))
                    }
                }
                let lost = wanted.lost_ports(node, &kit.inventory).into_iter();
                lame.extend(lost.map(|port| (node.name.clone(), format!("{port} is missing or not active"))));
                equipped.insert(node.name.clone(), ends);
            }
            Err(why) => lacking.push((node.name.clone(), why)),
        }
    }
    let fix = "install what is missing; `beowright hca list` shows each node's ports";
    let lines = folded_lines(&lacking).collect::<Vec<_>>();
    if equipped.len() < 2 && !lacking.is_empty() {
        let reasons: String =
            lines.into_iter().chain(site.reasons()).map(|line| format!("\n  {line}")).collect();
        return Err(Error::Failed(Problem::new(
            format!("fewer than two nodes can measure RDMA{reasons}"),
            fix,
        )));
    }
    site.leave_out(|node| lacking.iter().find(|(name, _)| *name == node.name).map(|(_, why)| why.clone()));
    site.need(2)?;
    // In a mixed cluster, a node without a card is no fault unless the file says that it has one.
    lacking.retain(|(node, _)| wanted.network.is_some() || !kits[node].inventory.adapters.is_empty());
    for (what, causes) in [("RDMA", lacking), ("a named port", lame)] {
        let nodes: BTreeSet<_> = causes.iter().map(|(node, _)| node).collect();
        if !nodes.is_empty() {
            let what = format!("{what} cannot be measured on {}", nodeset::fold(&nodes));
            let why = folded_lines(&causes).collect::<Vec<_>>().join("\n");
            site.report.findings.push(bench_failed::finding(&what, nodes, &why).fix(fix));
        }
    }
    site.report.skipped.extend(folded_lines(&gpuless).map(|line| node_slow::RULE.skipped(line)));
    Ok(equipped)
}

fn figures(results: &RdmaResults) -> Vec<Figure> {
    let figure = |name, nodes, unit, value| Figure { name, nodes, unit, value, at_best: value };
    let mut figures = Vec::new();
    for RdmaFlow { from, to, rail, verb, memory, bandwidth, latency, .. } in &results.pairs {
        let (nodes, of) =
            (vec![from.clone(), to.clone()], if *memory == Memory::Gpu { " of GPU memory" } else { "" });
        let name = format!("{verb} bandwidth{of} from {from} to {to} on rail {rail}");
        figures.push(figure(name, nodes.clone(), Unit::BytesPerSecond, *bandwidth));
        let name = format!("{verb} latency between {from} and {to} on rail {rail}");
        figures
            .extend(latency.filter(|_| from < to).map(|latency| figure(name, nodes, Unit::Seconds, latency)));
    }
    for run in &results.nccl {
        let name = format!("NCCL bus bandwidth on {}", nodeset::fold(&run.nodes));
        figures.push(figure(name, run.nodes.clone(), Unit::BytesPerSecond, run.bus_bandwidth));
    }
    figures
}
