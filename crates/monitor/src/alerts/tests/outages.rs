//! Nodes that are out of service, and what explains that.

use super::*;
use crate::store::Store;

fn slurm(state: &str) -> Slurm {
    let mut words = state.split('+').map(str::to_owned);
    let node =
        Node { name: "a".into(), state: words.next().unwrap(), flags: words.collect(), ..Node::default() };
    Slurm { nodes: vec![node], ..Slurm::default() }
}

#[test]
fn a_node_that_is_down_has_its_alert_whatever_its_power() {
    let mut alert_log = AlertLog::default();
    for (state, news) in [
        ("idle+powered_down", &[][..]),
        ("down+reboot_issued", &[]),
        ("down+not_responding", &["+a"]),
        ("down+not_responding+powered_down", &[]),
        ("down+reboot_issued", &[]),
        ("idle", &["-a"]),
        ("down+powered_down", &["+a"]),
    ] {
        alert_log.apply(evaluate_slurm(&slurm(state), &[], &Unplugged::default()), 0.0);
        assert_eq!(told(&mut alert_log), news, "{state}");
    }
}

#[test]
fn an_accepted_loss_explains_its_host_until_that_works_without_it_or_is_back() {
    let finding = checks::Finding::new("node-unreachable", checks::Severity::Error, "silent").on(["a"]);
    let report = checks::Report { findings: vec![finding], skipped: Vec::new() };
    let (sick, well) = (Health { report, ..Health::default() }, Health::default());
    let (mut alert_log, mut unplugged) = (AlertLog::default(), Unplugged::default());
    for (now, links, state, news) in [
        (0.0, 1, "idle", &[][..]),
        (200.0, 1, "idle", &[]),
        (400.0, 1, "down", &[]),
        (9000.0, 1, "idle+drain", &[]),
        // The cable is back.
        (9100.0, 0, "down", &[]),
        (9400.0, 0, "down", &["+a", "+a"]),
        // It works without one cable, and then fails by itself.
        (9500.0, 1, "idle", &["-a", "-a"]),
        (9800.0, 1, "idle", &[]),
        (9900.0, 1, "down", &["+a", "+a"]),
        (9910.0, 1, "idle", &["-a", "-a"]),
        (9920.0, 2, "down", &[]),
    ] {
        let slurm = slurm(state);
        unplugged.update(&vec!["a".to_owned(); links], &slurm.nodes, now);
        unplugged = serde_json::from_value(serde_json::to_value(unplugged).unwrap()).unwrap();
        alert_log.apply(evaluate_slurm(&slurm, &[], &unplugged), now);
        alert_log.apply(evaluate_health(if state == "idle" { &well } else { &sick }, &[], &unplugged), now);
        assert_eq!(told(&mut alert_log), news, "at {now}");
    }
}

#[test]
fn nodes_have_a_while_to_follow_their_switch_back_also_across_a_restart() {
    let mut switch = Condition::new("s", AlertKind::SwitchDown, "x", "leaf".into(), String::new()).on(["a"]);
    switch.alert.subnet = Some("s".into());
    let (folder, mut alert_log) = (tempfile::tempdir().unwrap(), AlertLog::default());
    let store = Store::open(folder.path(), 100 << 20).unwrap();
    [vec![switch], Vec::new()]
        .into_iter()
        .for_each(|found| alert_log.apply(Evaluation::new("s", found), 10.0));
    store.commit(alert_log.take_effects().writes);
    let mut restarted = AlertLog::new(&store.recovered().unwrap());
    restarted.recall(store.resolved_since(20.0 - RETURN_SECONDS).unwrap());
    for mut alert_log in [alert_log, restarted] {
        for (now, news) in [(309.0, &[][..]), (310.0, &["+a"])] {
            alert_log.expire(now);
            alert_log.apply(evaluate_slurm(&slurm("down"), &alert_log.causes(), &Unplugged::default()), now);
            assert_eq!(told(&mut alert_log), news);
        }
    }
}
