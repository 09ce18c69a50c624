//! What a job asked for and what it held, in the spellings of Torque, OpenPBS and PBS Professional.

use foldhash::HashSet;

use super::Attributes;
use crate::{
    Resources,
    read::{
        ids::Tasks,
        values::{self, digits, until},
    },
};

const GPU_WORDS: [&str; 4] = ["gpus", "ngpus", "gpu", "nvgpu"];

/// A list such as `2:ppn=32:gpus=2+big:ppn=8`, or `(n1:ncpus=4)+(n2:ncpus=4)`.
#[derive(Clone, Copy)]
struct Chunks<'a>(&'a [u8]);

impl Chunks<'_> {
    /// Each with how many of it there are.
    fn each(&self) -> impl Iterator<Item = (u32, &[u8])> {
        let chunks =
            until(self.0, b'#').0.split(|byte| b"+()".contains(byte)).filter(|chunk| !chunk.is_empty());
        chunks.map(|chunk| (values::count(until(chunk, b':').0).unwrap_or(1), chunk))
    }

    fn count(&self) -> u32 {
        self.each().fold(0, |sum, (count, _)| sum.saturating_add(count))
    }

    /// Over all chunks, where one that has none of the keys has `otherwise`. It is 0 if no chunk has any.
    fn sum(&self, keys: &[&str], otherwise: u32, parse: fn(&[u8]) -> Option<u32>) -> u32 {
        let value = |chunk: &[u8]| {
            let mut pairs = chunk.split(|&byte| byte == b':').map(|part| until(part, b'='));
            pairs.find_map(|(key, value)| {
                parse(value).filter(|_| keys.iter().any(|known| known.as_bytes() == key))
            })
        };
        let add = |sum: u32, (count, chunk): (u32, &[u8])| {
            sum.saturating_add(count.saturating_mul(value(chunk).unwrap_or(otherwise)))
        };
        if self.each().any(|(_, chunk)| value(chunk).is_some()) { self.each().fold(0, add) } else { 0 }
    }

    fn cpus(&self, otherwise: u32) -> u32 {
        self.sum(&["ppn", "ncpus"], otherwise, values::count)
    }

    fn gpus(&self) -> u32 {
        self.sum(&GPU_WORDS, 0, values::count)
    }

    fn memory_mib(&self) -> u32 {
        self.sum(&["mem"], 0, mebibytes)
    }
}

/// `4gb`, `1.5G`, or bytes. A `w` counts words of eight bytes.
fn mebibytes(size: &[u8]) -> Option<u32> {
    let (size, factor) = match size {
        [size @ .., b'b' | b'B'] => (size, 1),
        [size @ .., b'w' | b'W'] => (size, 8),
        size => (size, 1),
    };
    match digits(size) {
        Some(bytes) => ((bytes * u64::from(factor)) >> 20).try_into().ok(),
        None => values::mebibytes(size)?.checked_mul(factor),
    }
}

/// The CPUs in `a/0*4+b/0-3,6`, or the GPUs in `a-gpu/0+a-gpu/1`.
fn slots(hosts: &[u8]) -> u32 {
    let of_host = |host: &[u8]| match until(until(host, b'/').1, b'*') {
        (places, []) => Tasks::parse(places).map_or(0, |places| places.count()),
        (_, count) => digits(count).unwrap_or(0),
    };
    hosts.split(|&byte| byte == b'+').map(of_host).fold(0, u64::saturating_add).try_into().unwrap_or(u32::MAX)
}

/// The GPUs in generic resources such as `gpu`, `gpus:2`, `gpu:v100:2` or `matlab:1%gpu:2`.
fn generic_gpus(list: &[u8]) -> u32 {
    let of_item = |item: &[u8]| {
        let mut parts = item.split(|byte| b":=".contains(byte));
        let name = parts.next()?;
        let is_gpu = GPU_WORDS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(name));
        is_gpu.then(|| parts.next_back().and_then(values::count).unwrap_or(1))
    };
    list.split(|byte| b",+%".contains(byte)).filter_map(of_item).fold(0, u32::saturating_add)
}

fn first_known(counts: impl IntoIterator<Item = u32>) -> u32 {
    counts.into_iter().find(|&count| count > 0).unwrap_or(0)
}

impl<'a> Attributes<'a> {
    fn chunks(&self, key: &str) -> Chunks<'a> {
        Chunks(self.get(key).unwrap_or_default())
    }

    /// A request that names no CPUs leaves their number to the server, so it is for those that the job got.
    pub(super) fn asked(&self) -> Resources {
        // Some sites write the whole request as `nodect`.
        let lists = [
            "Resource_List.nodes",
            "Resource_List.nodect",
            "Resource_List.select",
            "Resource_List.neednodes",
        ]
        .map(|key| self.chunks(key));
        let nodes = first_known(lists.iter().map(Chunks::count)).max(self.count("Resource_List.nodect"));
        let cpus = first_known(lists.iter().map(|list| list.cpus(1)))
            .max(self.count("Resource_List.ncpus"))
            .max(self.count("Resource_List.procs"));
        let cpus = if cpus > 0 { cpus } else { first_known([self.held_cpus(), nodes, 1]) };
        let gpus = ["Resource_List.gpus", "Resource_List.ngpus", "Resource_List.gpu", "Resource_List.nvgpu"]
            .map(|key| self.count(key));
        let generic = self.get("Resource_List.gres").map_or(0, generic_gpus).saturating_mul(nodes.max(1));
        let gpus = [lists[0].gpus()].into_iter().chain(gpus).chain(lists[1..].iter().map(Chunks::gpus));
        // Torque's `-L tasks=2:lprocs=4:gpus=1` stands in the record as it was typed.
        let gpus = gpus.chain([generic, self.chunks("tasks").gpus()]);
        let size = |key| self.get(key).and_then(mebibytes).unwrap_or(0);
        let memory = [
            size("Resource_List.mem"),
            lists[2].memory_mib(),
            size("Resource_List.pmem").saturating_mul(cpus),
        ];
        Resources { cpus, nodes, gpus: first_known(gpus), memory_mib: first_known(memory) }
    }

    /// `exec_vnode` comes first, since `exec_host` counts only the first virtual node of each chunk.
    fn held_cpus(&self) -> u32 {
        first_known([
            self.chunks("exec_vnode").cpus(0),
            self.count("total_execution_slots"),
            self.get("exec_host").map_or(0, slots),
            self.count("resources_used.ncpus"),
        ])
    }

    /// What the record does not show of it is taken to be as `asked`.
    pub(super) fn held(&self, asked: Resources) -> Resources {
        let vnodes = self.chunks("exec_vnode");
        let places = self.get("exec_host").into_iter().flat_map(|hosts| hosts.split(|&byte| byte == b'+'));
        let hosts: HashSet<_> = places.map(|place| until(place, b'/').0).collect();
        Resources {
            cpus: first_known([self.held_cpus(), asked.cpus]),
            nodes: first_known([self.count("unique_node_count"), hosts.len() as u32, asked.nodes]),
            gpus: first_known([vnodes.gpus(), self.get("exec_gpus").map_or(0, slots), asked.gpus]),
            memory_mib: first_known([vnodes.memory_mib(), asked.memory_mib]),
        }
    }
}
