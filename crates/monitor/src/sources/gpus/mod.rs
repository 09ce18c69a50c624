//! GPUs: from DCGM's exporter where a node runs one, else from nvidia-smi.

mod dcgm;
mod schedule;
mod smi;

use std::{
    collections::HashMap,
    net::{SocketAddr, ToSocketAddrs},
    path::Path,
    thread,
};

use agent::probe::gpus::{DCGM_PORT, ask_exporter};
use diagnose::watch::{ClusterAccess, ConnectionPool, local_environment};
use protocol::{
    Problem,
    evidence::{GpuText, Probed, ReadGpus},
};

pub use self::schedule::GpuNodes;
use self::schedule::PollSchedule;
use crate::feed::{Gpus, Unreachable};

const EXPORTERS_AT_ONCE: usize = 32;
const NO_TOOL: &str = "it has neither DCGM's exporter on port 9400 nor nvidia-smi";

pub(crate) fn add(all: &mut Gpus, node: &str, text: Probed<GpuText>) {
    let read = text.and_then(|text| match text {
        GpuText::Dcgm(text) => dcgm::parse(node, &text),
        GpuText::Smi(text) => smi::parse(node, &text),
    });
    match read {
        Ok((gpus, listing)) => {
            let why = listing.complaint.as_ref().map(|line| format!(": {line}")).unwrap_or_default();
            let reason = format!("nvidia-smi lists no GPU{why}");
            all.unreachable.extend(gpus.is_empty().then(|| Unreachable { node: node.to_owned(), reason }));
            all.gpus.extend(gpus);
            all.listings.push(listing);
        }
        Err(reason) => all.unreachable.push(Unreachable { node: node.to_owned(), reason }),
    }
}

/// In the same order.
fn ask_exporters<T: Sync>(
    nodes: &[T],
    address: impl Fn(&T) -> Option<SocketAddr> + Sync,
) -> Vec<Option<GpuText>> {
    let ask = |share: &[T]| share.iter().map(|node| address(node).and_then(ask_exporter)).collect::<Vec<_>>();
    thread::scope(|scope| {
        let shares = nodes.chunks(nodes.len().div_ceil(EXPORTERS_AT_ONCE).max(1));
        let askers: Vec<_> = shares.map(|share| (share.len(), scope.spawn(|| ask(share)))).collect();
        askers
            .into_iter()
            .flat_map(|(count, asker)| asker.join().unwrap_or_else(|_| vec![None; count]))
            .collect()
    })
}

/// `None` where the file says that no node has GPUs.
pub fn of_cluster(
    access: &ClusterAccess,
    of_slurm: GpuNodes,
) -> Option<impl FnMut() -> Result<Gpus, Problem> + use<>> {
    let may_have =
        |node: &&spec::Node| node.gpus.as_ref().map_or(node.roles.compute, |groups| !groups.is_empty());
    let (cluster, has_key, mut pool) =
        (access.cluster.clone(), access.has_key, ConnectionPool::new(access.clone()));
    cluster.nodes.iter().find(may_have)?;
    let declared = cluster.nodes.iter().filter(|node| node.gpus.is_some());
    let mut schedule = PollSchedule::new(declared.map(|node| node.name.to_string()).collect(), of_slurm);
    Some(move || {
        let is_due = |node: &&spec::Node| schedule.is_due(node.name.as_str());
        let nodes: Vec<_> = cluster.nodes.iter().filter(may_have).filter(is_due).collect();
        // The admin's machine need not be on the cluster's network, so from there each node is asked over SSH.
        let direct = |node: &&spec::Node| {
            (has_key && !pool.holds(&node.name)).then_some((node.address, DCGM_PORT).into())
        };
        let addresses: Vec<Option<SocketAddr>> = nodes.iter().map(direct).collect();
        let exported = ask_exporters(&addresses, |address| *address);
        let others = nodes.iter().zip(&exported).filter(|(_, text)| text.is_none()).map(|(node, _)| *node);
        let mut told: HashMap<_, _> = pool.ask(&others.collect::<Vec<_>>(), ReadGpus)?.into_iter().collect();

        let mut all = Gpus::default();
        for (node, text) in nodes.into_iter().zip(exported) {
            let answer = told.remove(&node.name).map(|answer| answer.map_err(|fault| fault.to_string()));
            let answer = answer.unwrap_or(Ok(Ok(text))).flatten();
            if schedule.takes(node.name.as_str(), &answer) {
                add(
                    &mut all,
                    node.name.as_str(),
                    answer.and_then(|text| text.ok_or_else(|| NO_TOOL.to_owned())),
                );
            } else if matches!(answer, Ok(None)) {
                pool.let_go(&node.name);
            }
        }
        Ok(all)
    })
}

/// This machine's own, and those of the Slurm nodes that run the exporter. `None` without Slurm and without a GPU.
pub fn without_a_file(has_slurm: bool) -> Option<impl FnMut() -> Result<Gpus, Problem>> {
    let environment = local_environment();
    let has_own = agent::probe::is_in_path("nvidia-smi", &environment) || Path::new("/dev/nvidia0").exists();
    let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let own_name = hostname.trim().split('.').next().unwrap_or_default().to_owned();
    // While Slurm is silent, its last list holds.
    let mut listed = None;
    (has_slurm || has_own).then_some(move || {
        let mut all = Gpus::default();
        let asked = if has_slurm { super::slurm::gpu_nodes() } else { Ok(Vec::new()) };
        let mut others = asked.or_else(|why| listed.clone().ok_or(why))?;
        listed = Some(others.clone());
        if others.extract_if(.., |(name, _)| *name == own_name).count() > 0 || has_own {
            let text = agent::probe::gpus::read(&environment)
                .and_then(|text| text.ok_or_else(|| NO_TOOL.to_owned()));
            add(&mut all, &own_name, text);
        }
        let texts =
            ask_exporters(&others, |(_, host)| (host.as_str(), DCGM_PORT).to_socket_addrs().ok()?.next());
        for ((name, _), text) in others.iter().zip(texts) {
            let silent =
                "DCGM's exporter does not answer on port 9400; with a cluster file, nvidia-smi is tried too";
            add(&mut all, name, text.ok_or_else(|| silent.to_owned()));
        }
        Ok(all)
    })
}

/// Neither tool has a negative figure, and DCGM's huge ones stand for "no value".
fn figure(text: &str) -> Option<f64> {
    const DCGM_BLANK: f64 = 0x7fff_fff0 as f64;
    text.trim().parse().ok().filter(|value| (0.0..DCGM_BLANK).contains(value))
}

fn bytes(mebibytes: f64) -> u64 {
    (mebibytes * f64::from(1 << 20)) as u64
}
