//! Devices and jobs, from what people paste out of other tools and our own messages.

use std::{collections::HashSet, net::Ipv6Addr};

use fabric::{End, Guid, Node, Topology};

use crate::feed::Job;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Match {
    pub guid: Guid,
    pub port: Option<u8>,
    /// The text names it, and is not just a part of its name.
    pub is_exact: bool,
}

/// The best first.
pub fn devices(topology: &Topology, text: &str) -> Vec<Match> {
    let mut ends = text.split("<->").flat_map(|end| end.split('↔'));
    let near = of_one_end(topology, ends.next().unwrap_or_default());
    let far = ends.next().filter(|far| !far.trim().is_empty());
    let far = far.map(|far| of_one_end(topology, far)).unwrap_or_default();
    // One port is enough to identify a cable.
    if far.is_empty() || near.iter().all(|found| found.port.is_some()) {
        return near;
    }
    let far: HashSet<_> = far.iter().map(|found| (found.guid, found.port)).collect();
    let mut cables = Vec::new();
    for found in near {
        for (own, peer) in topology.node(found.guid).into_iter().flat_map(|node| node.cabled()) {
            if far.contains(&(peer.guid, None)) || far.contains(&(peer.guid, Some(peer.port))) {
                cables.push(Match { port: Some(own.port), ..found });
            }
        }
    }
    cables
}

fn of_one_end(topology: &Topology, text: &str) -> Vec<Match> {
    let text = text.trim_matches(|c: char| c.is_whitespace() || "\"'`,".contains(c)).to_lowercase();
    let text = without_node_label(&text);
    let mut found = named(topology, text);
    if found.is_empty() {
        found = ports(topology, text);
    }
    // A number is a LID, but may be meant as the end of a name.
    if found.is_empty() || text.parse::<u16>().is_ok() {
        let exact: HashSet<_> = found.iter().map(|found| found.guid).collect();
        found.extend(partly_named(topology, text).into_iter().filter(|other| !exact.contains(&other.guid)));
    }
    found
}

/// Numbers go first, so that no description can pose as another device's GUID.
fn named(topology: &Topology, text: &str) -> Vec<Match> {
    let exact = |guid, port| Match { guid, port, is_exact: true };
    let (guid, lid) = (guid_in(text), lid_in(text));
    if let Some(guid) = guid.filter(|&guid| topology.node(guid).is_some()) {
        return vec![exact(guid, None)];
    }
    let addressed = topology
        .addressable_ports()
        .filter(|(_, port)| (guid.is_some() && port.guid == guid) || port.lids().any(|own| Some(own) == lid));
    let addressed: Vec<_> =
        addressed.map(|(End { guid, port }, _)| exact(guid, (port > 0).then_some(port))).collect();
    if !addressed.is_empty() {
        return addressed;
    }
    let bearing = |names: &HashSet<String>| -> Vec<_> {
        let bears = |node: &&Node| {
            let own = [&node.name(), &node.short_name(), node.host_name().unwrap_or(&node.description)];
            own.iter().any(|name| names.contains(&name.to_lowercase()))
        };
        topology.nodes().iter().filter(bears).map(|node| exact(node.guid, None)).collect()
    };
    let whole = bearing(&HashSet::from([text.to_owned(), text.replace([':', '/'], " ")]));
    // Blanks may part names too, as in `node13 node14`, but not in `leaf2 port 3`.
    let is_a_list = || {
        text.split_whitespace()
            .take(8)
            .all(|word| is_like_a_host(word) || !bearing(&node_set(word)).is_empty())
    };
    if whole.is_empty() && is_a_list() { bearing(&node_set(text)) } else { whole }
}

/// Such as `node99`, but neither `port`, `3` nor `mlx5_0`.
fn is_like_a_host(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && word.contains(|c: char| c.is_ascii_digit())
        && !word.contains('_')
}

/// The nodes of `nodename=node07 arch=x86_64`, as scontrol prints them.
fn without_node_label(text: &str) -> &str {
    match text.split_once('=') {
        Some(("nodename" | "nodelist" | "nodes" | "batchhost", rest)) => {
            rest.split_whitespace().next().unwrap_or(text)
        }
        _ => text,
    }
}

/// As in `leaf2 port 3`, `leaf2:3`, `leaf2/3`, `leaf2[3]`, `leaf2 3` and ibdiagnet's `leaf2/U1/P3`.
fn ports(topology: &Topology, text: &str) -> Vec<Match> {
    let (devices, number) = match text.split_once(" port ") {
        Some((name, rest)) => {
            let name = name.trim_end_matches([',', ' ']);
            let exact = named(topology, name.trim());
            let devices = if exact.is_empty() { partly_named(topology, name) } else { exact };
            (devices, rest.trim().split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default())
        }
        None => match text.trim_end_matches(']').rsplit_once([':', '/', '[', ' ']) {
            Some((name, number)) => {
                let name = name.trim().trim_matches('"');
                let mut devices = named(topology, name);
                if devices.is_empty() {
                    devices =
                        name.rsplit_once("/u").map(|(name, _)| named(topology, name)).unwrap_or_default();
                }
                (devices, number.strip_prefix('p').unwrap_or(number))
            }
            None => return Vec::new(),
        },
    };
    let Ok(port @ 1..) = number.parse::<u8>() else { return Vec::new() };
    let has_it = |found: &Match| topology.port(End { guid: found.guid, port }).is_some();
    devices.into_iter().filter(has_it).map(|found| Match { port: Some(port), ..found }).collect()
}

/// The shortest names first.
fn partly_named(topology: &Topology, text: &str) -> Vec<Match> {
    let all = |fits: &dyn Fn(&Node) -> bool| topology.nodes().iter().filter(|node| fits(node)).collect();
    let mut nodes: Vec<_> = all(&|node| {
        let name = node.name().to_lowercase();
        text.split_whitespace().all(|word| name.contains(word))
    });
    // A few digits are part of many GUIDs, and a short decimal number is meant as a LID or a job.
    let digits = text.replace(':', "");
    let shortest = if text.bytes().all(|byte| byte.is_ascii_digit()) { 6 } else { 4 };
    if nodes.is_empty() && digits.len() >= shortest {
        nodes = all(&|node| node.guid.to_string().contains(&digits));
    }
    nodes.sort_by_cached_key(|node| node.host_name().map_or(node.short_name().len(), str::len));
    nodes.into_iter().map(|node| Match { guid: node.guid, port: None, is_exact: false }).collect()
}

/// Also as sysfs, `ibnetdiscover` and our labels write it, and as the second half of a GID.
fn guid_in(text: &str) -> Option<Guid> {
    const SHORTEST: usize = 7;
    let word = text.rsplit([' ', '=', '(']).next()?.trim_end_matches(')');
    let word = word.strip_prefix("s-").or(word.strip_prefix("h-")).unwrap_or(word);
    let low_half = |text: &str| text.parse::<Ipv6Addr>().ok().map(|gid| Guid(gid.to_bits() as u64));
    match word.split(':').collect::<Vec<_>>()[..] {
        [digits] => digits.parse().ok().filter(|_| digits.len() >= SHORTEST),
        ref bytes if bytes.len() == 8 && bytes.iter().all(|byte| byte.len() == 2) => {
            bytes.concat().parse().ok()
        }
        [_, _, _, _] if !word.contains("::") => low_half(&format!("::{}", word.trim_start_matches("0x"))),
        _ => low_half(word),
    }
}

/// As in `322`, `0x142` and `Base lid: 322`.
fn lid_in(text: &str) -> Option<u16> {
    let number = text.rsplit_once("lid").map_or(text, |(_, rest)| rest.trim_start_matches([' ', ':', '=']));
    let is_a_name = text.split_once("lid").is_some_and(|(start, _)| start.len() > 1 && !start.ends_with(' '));
    let lid = number.strip_prefix("0x").map_or(number.parse(), |digits| u16::from_str_radix(digits, 16));
    lid.ok().filter(|_| !is_a_name)
}

/// Without domains. Text that is no node set names nothing.
fn node_set(text: &str) -> HashSet<String> {
    let list = text.split_whitespace().map(|word| word.trim_matches(',')).collect::<Vec<_>>().join(",");
    let names = nodeset::expand(&list).unwrap_or_default();
    names.iter().map(|name| without_domain(name)).filter(|name| !name.is_empty()).collect()
}

fn without_domain(name: &str) -> String {
    name.split('.').next().unwrap_or(name).to_lowercase()
}

/// As in `4101`, `job 812_7`, `JobId=4101 JobName=x` and the step `4101.batch`.
pub fn job_id_in(text: &str) -> Option<String> {
    let text = text.trim().to_lowercase();
    let word = match text.strip_prefix("jobid").or(text.strip_prefix("job")) {
        Some(rest) => rest.trim_start_matches([' ', '=', ':']).split_whitespace().next()?,
        None => text.as_str(),
    };
    let (id, step) = word.split_once('.').unwrap_or((word, ""));
    let is_an_id = id.split(['_', '+']).next()?.parse::<u32>().is_ok()
        && id.chars().all(|c| c.is_ascii_digit() || "_+[]-,:%".contains(c))
        && step.chars().all(|c| c.is_ascii_alphanumeric());
    is_an_id.then(|| id.to_owned())
}

/// Whether `id` is `own`, its array, or one of the waiting tasks in such as `812_[1,5-99:2%4]`.
fn names_job(id: &str, own: &str) -> bool {
    let is_a_task = || -> Option<bool> {
        let (array, task) = id.split_once('_')?;
        let task: u32 = task.parse().ok()?;
        let list = own.strip_prefix(array)?.strip_prefix("_[")?.split(['%', ']']).next()?;
        let holds = |run: &str| -> Option<bool> {
            let (range, step) = run.split_once(':').unwrap_or((run, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let [first, last, step] = [first, last, step].map(|number| number.parse::<u32>().ok());
            Some(task <= last? && task.checked_sub(first?)?.is_multiple_of(step?))
        };
        Some(list.split(',').any(|run| holds(run) == Some(true)))
    };
    own == id || own.split(['_', '+']).next() == Some(id) || is_a_task() == Some(true)
}

/// Each with whether the text is its id. The best first.
pub fn jobs<'a>(all: &'a [Job], text: &str) -> Vec<(&'a Job, bool)> {
    let text = text.trim().to_lowercase();
    let id = job_id_in(&text);
    let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches(['(', ')', ','])).collect();
    let nodes = node_set(without_node_label(&text));
    let rate = |job: &'a Job| {
        let is_exact = id.as_deref().is_some_and(|id| names_job(id, &job.id));
        let texts = [&job.id, &job.name, &job.user, &job.partition].into_iter();
        let texts = texts.chain(&job.account).chain(&job.reason);
        let told = texts.map(|text| text.to_lowercase()).collect::<Vec<_>>().join(" ");
        let fits = words.iter().all(|word| told.contains(word))
            || job.nodes.iter().any(|node| nodes.contains(&without_domain(node)));
        (is_exact || fits).then_some((job, is_exact))
    };
    let mut found: Vec<_> = all.iter().filter_map(rate).collect();
    found.sort_by_key(|(job, is_exact)| (!is_exact, !job.is_running()));
    found
}

#[cfg(test)]
mod tests {
    use fabric::generate;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// c2 has the LID 11 and a port GUID of its own.
    fn fabric() -> Topology {
        let hosts = nodeset::expand("c[1-16]").unwrap();
        let mut topology = generate::fat_tree(&hosts, "4x HDR".parse().unwrap());
        let ends: Vec<_> = topology.addressable_ports().map(|(end, _)| end).collect();
        ends.into_iter().for_each(|end| topology.port_mut(end).unwrap().lid = None);
        let port = topology.port_mut(topology.find_port("c2", None).unwrap()).unwrap();
        (port.lid, port.guid) = (Some(11), Some(Guid(0x0002_c903_00ab_0001)));
        topology
    }

    fn found(topology: &Topology, text: &str) -> String {
        let label = |found: &Match| {
            let port = found.port.map(|port| format!("/{port}")).unwrap_or_default();
            format!("{}{port}", topology.name(found.guid).split(' ').next().unwrap())
        };
        devices(topology, text).iter().map(label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_people_paste_finds_its_device() {
        let topology = fabric();
        let leaf = topology.find("leaf2").unwrap().0.guid;
        let cases: [(&str, &[&str]); 9] = [
            ("c2/1 c11", &["11"]),
            ("c2/1", &["lid 11", "LID: 0xb", "0x000b", "Base lid: 11", "slid=11"]),
            ("c2/1", &["0x2c90300ab0001", "0002:c903:00ab:0001", "00:02:C9:03:00:AB:00:01"]),
            ("c2/1", &["fe80::2:c903:ab:1", "Port GUID: 0x0002c90300ab0001"]),
            ("leaf2", &[&format!("{:x}", leaf.0), &format!("\"S-{:016x}\"", leaf.0), &format!("x ({leaf})")]),
            (
                "leaf2/3",
                &["leaf2 port 3", "leaf2:3", "leaf2[3]", "leaf2 port 3 <-> c7", &format!("{leaf}:3")],
            ),
            ("c1", &["c1", " C1.example.org ", "c1 mlx5_0"]),
            ("c1 c2 c10", &["c[1-2,10]", "c1,c2,c10", "c1 c2, c10"]),
            ("", &["lid 12", "leaf2 port 99", "c[1-", "solid11"]),
        ];
        for (wanted, texts) in cases {
            texts.iter().for_each(|text| assert_eq!(found(&topology, text), wanted, "{text}"));
        }
        assert_eq!(found(&topology, "eaf"), "leaf1 leaf2 leaf3 leaf4");
    }

    #[test]
    fn other_tools_spellings_find_their_device() {
        let mut topology = fabric();
        let leaf = topology.find("leaf2").unwrap().0.guid;
        topology.port_mut(End { guid: leaf, port: 0 }).unwrap().lid = Some(18);
        let cases: [(&str, &[&str]); 5] = [
            ("c1 c2", &["c[1-2] c99", "c99 c1 c2", "NodeList=c[1-2]"]),
            ("c7", &["c7:mlx5_0", "NodeName=c7", "NodeName=c7 Arch=x86_64"]),
            ("leaf2/3", &["leaf2/U1/P3", "LID 18, port 3", "leaf2 <-> c7", "leaf2 ↔ c7 mlx5_0 port 1"]),
            ("leaf2", &["leaf2 <->"]),
            ("", &["300", "000", "leaf2 <-> c1", "c98 c99"]),
        ];
        for (wanted, texts) in cases {
            texts.iter().for_each(|text| assert_eq!(found(&topology, text), wanted, "{text}"));
        }
    }

    #[test]
    fn a_step_or_a_waiting_task_finds_its_job() {
        let all = ["4101", "812_2", "812_[1,5-99:2%4]"].map(|id| Job { id: id.into(), ..Job::default() });
        let ids = |text| jobs(&all, text).iter().map(|(job, _)| job.id.clone()).collect::<Vec<_>>().join(" ");
        assert_eq!(["4101.0", "4101.batch", "JobId=4101 JobName=x"].map(ids), ["4101"; 3]);
        assert_eq!(["812_7", "812_1", "812_99.0"].map(ids), ["812_[1,5-99:2%4]"; 3]);
        assert_eq!(["812_6", "812_101", "81_7", "4101.0.0.1"].map(ids), [""; 4]);
    }

    #[test]
    fn a_job_is_found_by_its_id_before_its_words_and_by_whole_nodes() {
        let job = |id: &str, name: &str, node: &str| Job {
            id: id.into(),
            name: name.into(),
            nodes: nodeset::expand(node).unwrap(),
            reason: node.is_empty().then(|| "Resources".into()),
            ..Job::default()
        };
        let all = [job("7", "run-81", "c10"), job("81_2", "a", "c1"), job("9", "b", "")];
        let ids = |text| jobs(&all, text).iter().map(|(job, _)| job.id.clone()).collect::<Vec<_>>().join(" ");
        assert_eq!(
            ["81", "JobId=7", "c1", "c[1-10]", "(resources)"].map(ids),
            ["81_2 7", "7", "81_2", "7 81_2", "9"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_spelling_of_a_guid_reads_back(number in 1u64 << 32..) {
            let digits = format!("{number:016x}");
            let grouped = |width| (0..16).step_by(width).map(|at| &digits[at..at + width]).collect::<Vec<_>>().join(":");
            for text in [format!("{number:x}"), format!("{number:#x}"), grouped(2), grouped(4), format!("fe80::{}", grouped(4))] {
                prop_assert_eq!(guid_in(&text), Some(Guid(number)), "{}", text);
            }
        }

        #[test]
        fn any_text_finds_only_what_is_there(text in r"(c|leaf|lid| port |0x|[0-9]|[\[\]:,/ (é↔-]){0,8}") {
            let topology = fabric();
            for Match { guid, port, .. } in devices(&topology, &text) {
                let end = End { guid, port: port.unwrap_or(0) };
                prop_assert!(topology.port(end).is_some());
            }
        }
    }
}
