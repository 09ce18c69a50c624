//! The evidence of a healthy lab, whose three nodes get made-up hardware.

use std::{
    collections::BTreeMap,
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent::probe::devices::{self, System};
use checks::{
    Finding, Report,
    cluster::{Evidence, Record, judge, judge_locally},
};
use protocol::{
    evidence::{Interface, NodeEvidence},
    rdma::{Inventory, Port, PortState},
    wire::Output,
};

pub const AURA: usize = 0;
pub const RYMPHA: usize = 1;
pub const IGNIS: usize = 2;
pub const NONE: [&str; 0] = [];
pub const GPUS: [&str; 4] = ["0000:14:00.0", "0000:15:00.0", "0000:84:00.0", "0000:85:00.0"];
pub const SMI: &str = "nvidia-smi --query-gpu=pci";

pub const IPOIB: &str = r#"
name = "rig"
[ssh]
network = "cluster"
[networks.cluster]
subnet = "192.168.0.0/24"
[networks.fast]
kind = "ipoib"
subnet = "10.10.0.0/24"
interface = "ib0"
[[nodes]]
names = "aura"
roles = ["controller", "compute"]
addresses = { cluster = "192.168.0.1", fast = "10.10.0.1" }
[[nodes]]
names = "rympha,ignis"
addresses = { cluster = "192.168.0.[2-3]", fast = "10.10.0.[2-3]" }
[infiniband]
link = "4x HDR"
"#;

#[derive(Clone)]
pub struct Node {
    pub hardware: Inventory,
    pub files: BTreeMap<String, Vec<u8>>,
    /// By the start of the command. Each call takes the next, and the last stays.
    pub outputs: BTreeMap<&'static str, Vec<Output>>,
    /// Its `Gres` in `slurm.conf`.
    pub gres: Option<String>,
    pub edit: fn(&mut NodeEvidence),
}

#[derive(Clone)]
pub struct Rig {
    pub file: String,
    pub nodes: [Node; 3],
    /// What the fabric's sweep has found.
    pub swept: Vec<Finding>,
}

pub fn printed(code: i32, stdout: &str) -> Output {
    Output { code: Some(code), timed_out: false, stdout: stdout.into(), stderr: String::new() }
}

/// Idle, and so with slow links.
pub fn smi_rows(gpus: &[&str]) -> String {
    gpus.iter().map(|address| format!("0000{}, 0, No, 0, 1, 3\n", address.to_uppercase())).collect()
}

impl Node {
    fn new(hardware: Inventory) -> Self {
        let mut node =
            Self { hardware, files: BTreeMap::new(), outputs: BTreeMap::new(), gres: None, edit: |_| {} };
        node.put("dev/infiniband/uverbs0", "");
        node.says(
            "rdma resource show qp",
            "link mlx5_0/1 lqpn 1 type GSI state RTS sq-psn 0 comm [ib_core]\n",
        );
        for bridge in node.hardware.devices.clone().iter().flat_map(|device| &device.upstream[1..]) {
            node.put(&format!("sys/bus/pci/devices/{bridge}/config"), [0; 4096]);
        }
        if !node.hardware.gpus.is_empty() {
            (0..4).for_each(|minor| node.put(&format!("dev/nvidia{minor}"), ""));
            node.put("etc/slurm/gres.conf", "Name=gpu Type=v100 File=/dev/nvidia[0-3]\n");
            node.put("sys/kernel/mm/memory_peers/nv_mem/version", "1.0");
            node.gres = Some("gpu:v100:4".into());
            node.says(SMI, &smi_rows(&GPUS));
            node.says("journalctl", "usb 1-1: new device\n");
        }
        node
    }

    pub fn put(&mut self, path: &str, content: impl AsRef<[u8]>) {
        self.files.insert(path.to_owned(), content.as_ref().to_owned());
    }

    pub fn says(&mut self, command: &'static str, stdout: &str) {
        self.outputs.insert(command, vec![printed(0, stdout)]);
    }

    pub fn port(&mut self, adapter: usize) -> &mut Port {
        &mut self.hardware.adapters[adapter].ports[0]
    }

    fn fill(&self, record: &mut Record, is_thorough: bool) {
        let root = tempfile::tempdir().unwrap();
        fixtures::write(&self.hardware, root.path());
        for (path, content) in &self.files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match content.strip_prefix(b"-> ") {
                Some(target) => std::os::unix::fs::symlink(str::from_utf8(target).unwrap(), path).unwrap(),
                None => fs::write(path, content).unwrap(),
            }
        }
        let outputs = Mutex::new(self.outputs.clone());
        let run = move |argv: &[&str], _| {
            assert!(is_thorough, "the health check ran {argv:?}");
            let mut outputs = outputs.lock().unwrap();
            let found = outputs.iter_mut().find(|(start, _)| argv.join(" ").starts_with(*start));
            let (_, left) = found.ok_or_else(|| format!("cannot run {}", argv[0]))?;
            Ok(if left.len() > 1 { left.remove(0) } else { left[0].clone() })
        };
        let system = System { root: root.path().into(), run: Arc::new(run), pause: Duration::ZERO };
        let found = record.found.as_mut().unwrap();
        let conf = found.conf.as_mut().unwrap();
        conf.own_line.as_mut().unwrap().gres = self.gres.clone();
        found.gres = Some(devices::read_gres(&system, conf));
        found.devices =
            Some(if is_thorough { devices::examine(&system) } else { Ok(devices::glance(&system)) });
        found.is_container = false;
        found
            .daemons
            .values_mut()
            .flat_map(|daemon| &mut daemon.process)
            .for_each(|process| process.memlock = None);
        found.inventory.as_mut().unwrap().mpi_parameters.as_mut().unwrap().insert("pml".into(), "ucx".into());
        for port in &record.expected.ports[1..] {
            let Some((_, carrier)) =
                self.hardware.ports().next().filter(|(_, port)| !port.interfaces.is_empty())
            else {
                continue;
            };
            let (name, mtu) = (carrier.interfaces[0].name.clone(), carrier.interfaces[0].mtu);
            if name.starts_with("enp") {
                // An IPoIB port that has become Ethernet has another name, and no address.
                continue;
            }
            let is_up = carrier.state == PortState::Active;
            found.interfaces.push(Interface {
                name,
                is_up,
                mtu,
                megabits: None,
                addresses: vec![port.address],
            });
        }
        (self.edit)(found);
        if !is_thorough {
            (found.inventory, record.cross) = (None, None);
        }
    }
}

impl Rig {
    pub fn of(file: &str, hardware: impl Fn(u16) -> Inventory) -> Self {
        Self {
            file: file.to_owned(),
            nodes: [1, 2, 3].map(|serial| Node::new(hardware(serial))),
            swept: Vec::new(),
        }
    }

    /// It is silent, so it is the healthy twin of each test that starts from it.
    pub fn servers() -> Self {
        Self::of(IPOIB, fixtures::gpu_server)
    }

    pub fn with(&self, position: usize, change: impl FnOnce(&mut Node)) -> Self {
        let mut rig = self.clone();
        change(&mut rig.nodes[position]);
        rig
    }

    pub fn with_all(&self, change: impl Fn(&mut Node)) -> Self {
        let mut rig = self.clone();
        rig.nodes.iter_mut().for_each(change);
        rig
    }

    #[track_caller]
    pub fn with_text(&self, old: &str, new: &str) -> Self {
        assert!(self.file.contains(old), "no {old:?}");
        Self { file: self.file.replace(old, new), ..self.clone() }
    }

    /// With a line more for rympha and ignis.
    pub fn declaring(&self, line: &str) -> Self {
        self.with_text("names = \"rympha,ignis\"", &format!("names = \"rympha,ignis\"\n{line}"))
    }

    /// With a file that says nothing of InfiniBand.
    pub fn undeclared(&self) -> Self {
        self.with_text("kind = \"ipoib\"", "").with_text("link = \"4x HDR\"", "")
    }

    fn gather(&self, is_thorough: bool) -> Evidence {
        let cluster = spec::Source::new("cluster.toml", &self.file).parse().unwrap();
        let mut evidence: Evidence = protocol::stored::decode(
            1,
            include_bytes!("../../../../decide/checks/tests/formats/bundle-1.json"),
        )
        .unwrap();
        for (position, (record, node)) in evidence.nodes.iter_mut().zip(&self.nodes).enumerate() {
            let declared = cluster.expected(position);
            (record.expected.ports, record.expected.rdma) = (declared.ports, declared.rdma);
            record.found.as_mut().unwrap().jobs = Some(Default::default());
            node.fill(record, is_thorough);
        }
        evidence.others.findings = self.swept.clone();
        evidence
    }

    /// As a bundle gives it back.
    pub fn evidence(&self) -> Evidence {
        protocol::stored::decode(1, &protocol::stored::encode(1, &self.gather(true)).unwrap()).unwrap()
    }

    pub fn report(&self) -> Report {
        judge(&self.evidence())
    }

    pub fn found(&self) -> Vec<String> {
        lines(&self.report())
    }

    /// The one finding is this, and has these words somewhere.
    #[track_caller]
    pub fn finds(&self, line: &str, words: &str) {
        is_only(&self.report(), line, words);
    }

    /// What the health check of ignis finds.
    pub fn health(&self) -> Vec<String> {
        lines(&self.health_report())
    }

    pub fn health_report(&self) -> Report {
        judge_locally(self.gather(false).nodes.remove(IGNIS))
    }

    pub fn skips(&self, rule: &str) -> bool {
        self.report().skipped.iter().any(|skip| skip.rule == rule && skip.reason.starts_with("ignis"))
    }
}

/// Each as `SEVERITY RULE NODES`.
pub fn lines(report: &Report) -> Vec<String> {
    let line = |finding: &Finding| {
        format!("{:?} {} {}", finding.severity, finding.rule, finding.nodes.join(",")).to_lowercase()
    };
    report.findings.iter().map(line).collect()
}

#[track_caller]
pub fn is_only(report: &Report, line: &str, words: &str) {
    assert_eq!(lines(report), [line], "{:#?}", report.findings);
    let Finding { message, evidence, fix, symptoms, .. } = &report.findings[0];
    let all = format!("{message}\n{evidence}\n{fix}\n{}", symptoms.join("\n"));
    assert!(all.contains(words) && !evidence.is_empty() && !fix.is_empty(), "no {words:?} in\n{all}");
}

#[test]
fn healthy_servers_have_no_findings_and_no_rule_on_devices_is_skipped() {
    for rig in [Rig::servers(), Rig::servers().undeclared()] {
        let report = rig.report();
        assert_eq!(report.findings, []);
        let mut skipped: Vec<_> = report.skipped.iter().map(|skip| skip.rule.as_str()).collect();
        skipped.sort_unstable();
        assert_eq!(skipped, ["link-asymmetric", "mpi-job-fails", "node-hardware-mismatch"]);
        assert_eq!(rig.health(), NONE);
    }
}
