//! Two monitors that watch the same Slurm. Each has receivers of its own, so the test can tell who sent what.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use agent::probe::watch::working_receivers;
use monitor::{
    Feed, Feeds, Monitor, Settings,
    feed::{Duty, Node, Slurm},
    settings::{Address, Target, TargetKind},
};
use protocol::evidence::MonitorState;

use super::receiver::Receiver;
use crate::harness::eventually;

/// Returns the monitor, its webhook and its Slack.
fn start(state: &Path, down: &Arc<Mutex<Vec<&'static str>>>, feeds: Feeds) -> (Monitor, Receiver, Receiver) {
    let (hook, slack, down) = (Receiver::new(), Receiver::new(), down.clone());
    let mut settings = Settings::new(state.into());
    settings.alerts.targets = [(TargetKind::Webhook, &hook), (TargetKind::Slack, &slack)]
        .map(|(kind, receiver)| Target { kind, address: Address::Url(receiver.url()) })
        .into();
    let slurm = Feed::new(Duration::from_millis(50), move || {
        let node = |name: &&str| Node { name: name.to_string(), state: "down".into(), ..Node::default() };
        Ok(Slurm { nodes: down.lock().unwrap().iter().map(node).collect(), ..Slurm::default() })
    });
    let feeds = Feeds { slurm: Some(slurm), ..feeds };
    (Monitor::start(settings, feeds, Box::new(|line| println!("{line}"))).unwrap(), hook, slack)
}

#[test]
fn a_standby_sends_only_to_the_receiver_that_the_primary_cannot_reach() {
    let (folder, down) = (tempfile::tempdir().unwrap(), Arc::default());
    let markers = folder.path().join("receivers");
    let feeds = Feeds { receivers_folder: Some(markers.clone()), ..Feeds::default() };
    let (primary, primary_hook, primary_slack) = start(&folder.path().join("primary"), &down, feeds);
    eventually("both receivers count as working", || working_receivers(&markers).len() == 2);

    let asked = Arc::new(Mutex::new(Vec::new()));
    let (read, log) = (markers.clone(), asked.clone());
    let ask = move |duty: Duty| {
        let state = MonitorState { is_running: true, working_receivers: working_receivers(&read) };
        log.lock().unwrap().push(duty);
        duty.is_performed_by(&state)
    };
    let feeds = Feeds { primary: Some(Arc::new(ask)), ..Feeds::default() };
    let (_standby, standby_hook, standby_slack) = start(&folder.path().join("standby"), &down, feeds);
    let has_sent = |receiver: &Receiver, node: &str| {
        receiver.script().taken.iter().any(|body| body.to_string().contains(node))
    };

    down.lock().unwrap().push("node01");
    eventually("the primary sends", || {
        has_sent(&primary_hook, "node01") && has_sent(&primary_slack, "node01")
    });
    eventually("the standby asks", || asked.lock().unwrap().contains(&Duty::Deliver(TargetKind::Webhook)));
    assert!(standby_hook.script().tries.is_empty());

    primary_hook.script().is_broken = true;
    down.lock().unwrap().push("node02");
    eventually("the standby sends", || has_sent(&standby_hook, "node02"));
    assert_eq!(working_receivers(&markers), ["slack"]);

    primary_hook.script().is_broken = false;
    eventually("the primary takes its webhook back", || working_receivers(&markers).len() == 2);
    assert!(has_sent(&primary_hook, "node02") && standby_slack.script().tries.is_empty());

    drop(primary);
    eventually("the standby sends what it held", || has_sent(&standby_slack, "node02"));
}
