use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use fleet::{Operator, Transport};
use nodeset::NodeName;
use protocol::Problem;

use super::*;
use crate::{Access, Console, Error, Plan, client::tests::printed};

const DRAIN: Drain = Drain::new("ours");

/// A Slurm, and work that writes down its batches.
#[derive(Default)]
struct Cluster {
    /// Each node's state and reason.
    nodes: RefCell<BTreeMap<String, (&'static str, String)>>,
    /// The busy node at each look at the queue.
    busy: RefCell<VecDeque<&'static str>>,
    /// What a person does to a node during the first batch.
    meanwhile: Option<(&'static str, &'static str, &'static str)>,
    sick: Option<&'static str>,
    batches: Vec<String>,
    most_drained: usize,
}

impl Cluster {
    fn of(nodes: &[(&str, &'static str, &str)]) -> Self {
        let cluster = Self::default();
        nodes.iter().for_each(|&(name, state, reason)| cluster.set(name, state, reason));
        cluster
    }

    fn set(&self, name: &str, state: &'static str, reason: &str) {
        self.nodes.borrow_mut().insert(name.to_owned(), (state, reason.to_owned()));
    }

    fn answer(&self, argv: &[&str]) -> String {
        match argv {
            ["squeue", ..] => self
                .busy
                .borrow_mut()
                .pop_front()
                .map_or(String::new(), |node| format!("1|RUNNING|p|{node}|||bob\n")),
            ["scontrol", "update", range, _, reason @ ..] => {
                let reason = reason.first().map(|word| word.trim_start_matches("Reason=").trim_matches('"'));
                for name in nodeset::expand(range.trim_start_matches("NodeName=")).unwrap() {
                    self.set(
                        &name,
                        if reason.is_some() { "IDLE+DRAIN" } else { "IDLE" },
                        reason.unwrap_or(""),
                    );
                }
                String::new()
            }
            _ => {
                let record = |(name, (state, reason)): (&String, &(&str, String))| {
                    let reason =
                        if reason.is_empty() { String::new() } else { format!("   Reason={reason}\n") };
                    format!(
                        "NodeName={name} CoresPerSocket=1\n   State={state} SlurmdStartTime=1 CPUTot=1 CPUAlloc=0 \
                         RealMemory=1 AllocMem=0\n{reason}\n"
                    )
                };
                self.nodes.borrow().iter().map(record).collect()
            }
        }
    }

    fn roll(&mut self, groups: &[&str]) -> Result<(), Problem> {
        let access = access();
        let mut rollout = Rollout::new(DRAIN, &access);
        rollout.drain(&self.slurm(), &self.slurm().nodes()?)?;
        rollout.run(
            groups.iter().map(|group| group.split(',').map(|name| name.parse().unwrap()).collect()),
            self,
        )
    }

    fn roll_by(&mut self, size: usize) -> Result<(), Problem> {
        let nodes: Vec<_> = self.nodes.borrow().keys().map(|name| name.parse().unwrap()).collect();
        Rollout::new(DRAIN, &access()).roll([nodes], size.try_into().unwrap(), self)
    }

    /// Of each node that is drained.
    fn reasons(&self) -> Vec<String> {
        let drained = self.slurm().nodes().unwrap().into_iter().filter(|status| status.drain);
        drained.map(|status| format!("{}: {}", status.name, status.reason.unwrap().text)).collect()
    }
}

impl Work for Cluster {
    type Stop = Problem;

    fn slurm(&self) -> Slurm<'_> {
        Slurm::through(None, |exec| {
            printed(0, &self.answer(&exec.argv.iter().map(String::as_str).collect::<Vec<_>>()))
        })
    }

    fn act(&mut self, _: &mut Rollout, idle: &[NodeName]) -> Result<Vec<NodeName>, Problem> {
        assert!(idle.iter().all(|node| self.nodes.borrow()[node.as_str()].0.contains("DRAIN")), "{idle:?}");
        self.batches.push(nodeset::fold(idle));
        self.most_drained = self.most_drained.max(self.reasons().len());
        if let Some((name, state, reason)) = self.meanwhile.take() {
            self.set(name, state, reason);
        }
        Ok(idle.iter().filter(|node| Some(node.as_str()) != self.sick).cloned().collect())
    }

    fn prove(&mut self, _: &Rollout, _: &[NodeName]) -> Result<(), Problem> {
        self.sick.map_or(Ok(()), |node| Err(node.into()))
    }
}

struct Quiet;

impl Operator for Quiet {
    fn sudo_password(&self, _: &NodeName) -> Result<String, String> {
        Ok(String::new())
    }

    fn note(&self, _: &NodeName, _: &str) {}
}

impl Console for Quiet {
    fn progress(&self, _: &str) {}

    fn confirm(&self, _: &Plan) -> Result<(), Error> {
        Ok(())
    }
}

fn access() -> Access {
    Access {
        console: Arc::new(Quiet),
        transport: Transport::Ssh,
        timeout: Duration::ZERO,
        fanout: 1,
        accept_new_host_keys: false,
        admin: String::new(),
    }
}

fn three_idle_nodes() -> Cluster {
    Cluster::of(&[("n1", "IDLE", ""), ("n2", "IDLE", ""), ("n3", "IDLE", "")])
}

#[test]
fn a_busy_node_waits_for_its_job_and_the_next_group_for_that_node() {
    let mut cluster = Cluster { busy: VecDeque::from(["n1", "n1"]).into(), ..three_idle_nodes() };
    cluster.roll(&["n1,n2", "n3"]).unwrap();
    assert_eq!(cluster.batches, ["n2", "n1", "n3"]);
    assert_eq!(cluster.reasons(), [""; 0]);
}

#[test]
fn the_first_failed_batch_ends_the_run_and_the_rest_stay_drained() {
    let mut cluster = Cluster { sick: Some("n1"), ..three_idle_nodes() };
    assert_eq!(cluster.roll(&["n1,n2", "n3"]), Err("n1".into()));
    assert_eq!(cluster.batches, ["n[1-2]"]);
    assert_eq!(cluster.reasons(), ["n1: ours", "n3: ours"]);
}

#[test]
fn a_persons_reason_outlasts_the_run_even_if_it_came_during_it() {
    let nodes = [
        ("n1", "IDLE+DRAIN", "fan"),
        ("n2", "DOWN", "disk"),
        ("n3", "IDLE", ""),
        ("n4", "DOWN", "Not responding"),
        ("n5", "IDLE+DRAIN", "ours: it failed"),
    ];
    let mut cluster = Cluster { meanwhile: Some(("n3", "IDLE+DRAIN", "cable")), ..Cluster::of(&nodes) };
    cluster.roll(&["n1,n2,n3,n4,n5"]).unwrap();
    assert_eq!(cluster.reasons(), ["n1: fan", "n2: disk", "n3: cable"]);
}

#[test]
fn a_node_that_someone_resumed_is_drained_again_before_its_turn() {
    let mut cluster = Cluster { meanwhile: Some(("n3", "IDLE", "")), ..three_idle_nodes() };
    cluster.roll(&["n1,n2", "n3"]).unwrap();
    assert_eq!(cluster.batches, ["n[1-2]", "n3"]);
}

#[test]
fn a_reason_of_the_health_check_may_be_replaced_but_is_never_lifted() {
    let drain = DRAIN.replacing(|reason| reason.text == "health");
    let cluster = Cluster::of(&[("n1", "IDLE+DRAIN", "health"), ("n2", "DOWN", "Not responding")]);
    let slurm = cluster.slurm();
    drain.lift(&slurm, &slurm.nodes().unwrap()).unwrap();
    drain.hold_for(&slurm, &slurm.nodes().unwrap()[0], "it failed").unwrap();
    assert_eq!(cluster.reasons(), ["n1: health"]);
    drain.hold(&slurm, &slurm.nodes().unwrap()).unwrap();
    assert_eq!(cluster.reasons(), ["n1: ours", "n2: Not responding"]);
}

#[test]
fn a_node_that_fails_after_it_was_resumed_counts_as_drained_again() {
    let (cluster, access) = (Cluster::of(&[("n1", "IDLE", "")]), access());
    let (slurm, node) = (cluster.slurm(), "n1".parse::<NodeName>().unwrap());
    let mut rollout = Rollout::new(DRAIN, &access);
    rollout.drain(&slurm, &slurm.nodes().unwrap()).unwrap();
    rollout.resume(&slurm, std::slice::from_ref(&node)).unwrap();
    assert_eq!(rollout.standing(&node), Some(&Standing::Resumed));
    rollout.note(&slurm, &node, "it failed");
    assert_eq!(cluster.reasons(), ["n1: ours: it failed"]);
    assert_eq!(rollout.standing(&node), Some(&Standing::Drained));
}

#[test]
fn a_lost_connection_is_not_asked_again() {
    let (cluster, access, asked) = (Cluster::of(&[("n1", "IDLE", "")]), access(), std::cell::Cell::new(0));
    let mut rollout = Rollout::new(DRAIN, &access);
    rollout.drain(&cluster.slurm(), &cluster.slurm().nodes().unwrap()).unwrap();
    let lost = Slurm::through(None, |_| {
        assert_eq!(asked.replace(1), 0);
        Err(fleet::Fault::NotConnected)
    });
    let error = rollout.resume(&lost, &["n1".parse().unwrap()]).unwrap_err();
    assert_eq!(error.kind, crate::SlurmErrorKind::Disconnected);
}

#[test]
fn one_idle_node_goes_first_and_a_busy_one_last() {
    let nodes = ["n1", "n2", "n3", "n4", "n5"].map(|name| (name, "IDLE", ""));
    let mut cluster = Cluster { busy: VecDeque::from(["n1"; 6]).into(), ..Cluster::of(&nodes) };
    cluster.roll_by(2).unwrap();
    assert_eq!(cluster.batches, ["n2", "n[3-4]", "n5", "n1"]);
    assert_eq!((cluster.most_drained, cluster.reasons().len()), (2, 0));
}

#[test]
fn what_an_earlier_run_has_left_goes_first_and_a_persons_drain_stays() {
    let mut cluster = Cluster::of(&[
        ("n1", "IDLE+DRAIN", "fan"),
        ("n2", "IDLE", ""),
        ("n3", "IDLE+DRAIN", "ours: it failed"),
    ]);
    cluster.roll_by(1).unwrap();
    assert_eq!(cluster.batches, ["n3", "n2", "n1"]);
    assert_eq!(cluster.reasons(), ["n1: fan"]);
}

#[test]
fn a_failure_leaves_only_its_batch_drained() {
    // Both are busy at first, so both are drained before one falls idle.
    let busy = VecDeque::from(["n[1-2]", "n1"]).into();
    let mut cluster =
        Cluster { busy, sick: Some("n2"), ..Cluster::of(&[("n1", "IDLE", ""), ("n2", "IDLE", "")]) };
    assert_eq!(cluster.roll_by(2), Err("n2".into()));
    assert_eq!((cluster.most_drained, cluster.reasons()), (2, vec!["n2: ours".to_owned()]));
}
