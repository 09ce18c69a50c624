//! RoCE, queue pairs, and the way that MPI takes.

use checks::{
    Report,
    cluster::{MpiOutcome, MpiTrial, MpiWay, judge},
};
use fixtures::{roce, unplug};
use protocol::{
    evidence::{NodeEvidence, Probed, RocePing},
    rdma::RoceVersion,
};

use crate::rig::{IGNIS, NONE, Node, Rig, is_only, lines, printed};

const LISTING: &str = "rdma resource show qp";

fn with_roce(newest: RoceVersion) -> Rig {
    let file =
        Rig::servers().with_text("ipoib", "roce").with_text("ib0", "eth2").with_text("link = \"4x HDR\"", "");
    let mut rig = Rig::of(&file.file, fixtures::desktop);
    for (node, last) in rig.nodes.iter_mut().zip(1..) {
        node.hardware.adapters[0].ports = vec![roce(1, "eth2", [10, 10, 0, last].into(), newest)];
        node.hardware.adapters[0].board_id = Some("MT_1090111019".into());
    }
    rig
}

fn pinged(rig: &Rig, answer: impl Fn(&str, &str) -> Probed<bool>) -> Report {
    let mut evidence = rig.evidence();
    let addresses: Vec<_> = evidence
        .nodes
        .iter()
        .map(|record| (record.expected.name.clone(), record.expected.ports[1].address.addr()))
        .collect();
    for record in &mut evidence.nodes {
        for peer in &mut record.cross.as_mut().unwrap().peers {
            let address = addresses.iter().find(|(name, _)| *name == peer.name).unwrap().1;
            peer.roce_pings.push(RocePing {
                address,
                is_answered: answer(record.expected.name.as_str(), peer.name.as_str()),
            });
        }
    }
    judge(&evidence)
}

#[test]
fn the_node_that_roce_does_not_reach_is_named() {
    let rig = with_roce(RoceVersion::V2);
    assert_eq!(lines(&pinged(&rig, |_, _| Ok(true))), NONE);
    let but_ignis = |from: &str, to: &str| Ok(![from, to].contains(&"ignis"));
    is_only(&pinged(&rig, but_ignis), "error roce-port-blocked ignis", "from aura to ignis (10.10.0.3)");
    is_only(&pinged(&rig, |_, _| Ok(false)), "error roce-port-blocked aura,ignis,rympha", "UDP port 4791");
    is_only(
        &pinged(&rig.with(IGNIS, |node| unplug(node.port(0))), but_ignis),
        "error ib-port-down ignis",
        "ip link set eth2 up",
    );
    let untried = pinged(&rig, |_, _| Err("no rdma_cm".into()));
    assert!(
        untried.findings.is_empty() && untried.skipped.iter().any(|skip| skip.rule == "roce-port-blocked")
    );
}

#[test]
fn a_roce_network_needs_a_device_of_its_version() {
    let old = with_roce(RoceVersion::V1);
    assert_eq!(old.found(), NONE);
    old.with_text("kind = \"roce\"", "kind = \"roce\"\nversion = 2")
        .finds("error hca-wrong-mode aura,rympha,ignis", "only RoCE v1");
    fn without_devices(found: &mut NodeEvidence) {
        found.devices = Some(Ok(Default::default()));
    }
    old.with(IGNIS, |node| node.edit = without_devices)
        .finds("error rdma-driver-not-loaded ignis", "rdma link add rxe0 type rxe netdev eth2");
}

#[test]
fn queue_pairs_that_stay_in_error_name_their_process_and_job() {
    let pair = |number, state| {
        format!(
            "link mlx5_0/1 lqpn {number} rqpn 9 type RC state {state} rq-psn 0 sq-psn 5 path-mig-state MIGRATED pdn 2 pid 4711 comm lmp \n"
        )
    };
    let looks = |first: String, second: String| {
        move |node: &mut Node| {
            node.outputs.insert(LISTING, vec![printed(0, &first), printed(0, &second)]);
            node.put("proc/4711/comm", "lmp\n");
            node.put("proc/4711/status", "Name:\tlmp\nUid:\t2001\t2001\t2001\t2001\n");
        }
    };
    let listing = pair(40, "ERR") + &pair(41, "RTS") + &pair(42, "ERR");
    let stuck = Rig::servers().with(IGNIS, looks(listing.clone(), listing.clone()));
    let fault = "warning queue-pair-error ignis";
    stuck.finds(fault, "process 4711 (lmp) of alice has 2 queue pairs in ERR on mlx5_0/1: 40, 42");
    for (file, content) in [
        ("cgroup", "0::/system.slice/slurmstepd.scope/job_77/step_0/user/task_1\n"),
        ("cgroup", "7:freezer:/slurm/uid_2001/job_77/step_0\n"),
        ("environ", "A=1\0SLURM_JOB_ID=77\0"),
    ] {
        stuck.with(IGNIS, |node| node.put(&format!("proc/4711/{file}"), content)).finds(fault, "scancel 77");
    }

    assert_eq!(Rig::servers().with(IGNIS, looks(listing, pair(43, "ERR"))).found(), NONE);
    let kernels = "link mlx5_0/1 lqpn 7 rqpn 9 type RC state ERR sq-psn 0 comm [ib_ipoib]\n";
    assert_eq!(Rig::servers().with(IGNIS, |node| node.says(LISTING, kernels)).found(), NONE);
    assert!(Rig::servers().with(IGNIS, |node| drop(node.outputs.remove(LISTING))).skips("queue-pair-error"));
}

fn debians_settings(found: &mut NodeEvidence) {
    let parameters = found.inventory.as_mut().unwrap().mpi_parameters.as_mut().unwrap();
    parameters.extend(
        [("pml", "^ucx"), ("btl", "^uct,openib,ofi"), ("mtl", "^ofi")]
            .map(|(key, value)| (key.into(), value.into())),
    );
}

fn after_a_job(rig: &Rig, is_tcp: impl Fn(&str, &str) -> bool) -> Report {
    let names = ["aura", "rympha", "ignis"];
    let pairs = names.iter().flat_map(|from| names.map(|to| (*from, to))).filter(|(from, to)| from != to);
    let way = |(from, to): (&str, &str)| MpiWay {
        from: from.parse().unwrap(),
        to: to.parse().unwrap(),
        is_tcp: is_tcp(from, to),
    };
    let mut evidence = rig.evidence();
    evidence.trials = Some(vec![MpiTrial {
        nodes: names.map(|name| name.parse().unwrap()).into(),
        user: "alice".into(),
        outcome: MpiOutcome::Passed,
        memlock: Default::default(),
        ways: pairs.map(way).collect(),
    }]);
    judge(&evidence)
}

#[test]
fn mpi_on_tcp_is_found_in_its_settings_and_in_a_job() {
    let fault = "warning mpi-wrong-transport ignis";
    let barred = Rig::servers().with(IGNIS, |node| node.edit = debians_settings);
    barred.finds(fault, "pml = ^ucx");
    let overridden = Rig::servers().with_all(|node| node.edit = debians_settings);
    assert_eq!(lines(&after_a_job(&overridden, |_, _| false)), NONE);

    let with_ignis = |from: &str, to: &str| [from, to].contains(&"ignis");
    is_only(&after_a_job(&Rig::servers(), with_ignis), fault, "from aura to ignis went over TCP");
    let unplugged = Rig::servers().with(IGNIS, |node| unplug(node.port(0)));
    is_only(&after_a_job(&unplugged, with_ignis), "error ib-port-down ignis", "mlx5_0:1");
}
