mod gpus;
mod outages;
mod silences;

use super::{cluster::*, *};
use crate::{
    api::{Matcher, NewSilence, Source, SourceState},
    feed::{Health, Node, Slurm, Unreachable},
    store::{Recovered, Write},
};

fn down(node: &str) -> Condition {
    Condition::new("s", AlertKind::LinkDown, node, node.to_owned(), format!("{node} is down")).on([node])
}

/// Each as `+subject` or `-subject`.
fn told(alert_log: &mut AlertLog) -> Vec<String> {
    let announcements = alert_log.take_effects().announcements;
    announcements
        .iter()
        .map(|Announcement { alert, .. }| {
            format!("{}{}", if alert.resolved.is_some() { '-' } else { '+' }, alert.subject)
        })
        .collect()
}

fn look(alert_log: &mut AlertLog, conditions: &[Condition]) -> Vec<String> {
    alert_log.apply(Evaluation::new("s", conditions.to_vec()), 10.0);
    told(alert_log)
}

fn silence(matcher: Matcher) -> NewSilence {
    NewSilence { matcher, seconds: 60, comment: String::new() }
}

fn of_device(device: &str) -> NewSilence {
    silence(Matcher { device: Some(device.to_owned()), ..Matcher::default() })
}

const NOTHING: [&str; 0] = [];

#[test]
fn an_alert_fires_once_also_across_a_restart() {
    let mut alert_log = AlertLog::default();
    assert_eq!(look(&mut alert_log, &[down("a")]), ["+a"]);
    alert_log.apply(Evaluation::new("s", vec![down("a")]), 11.0);
    assert_eq!(alert_log.take_effects().writes, [] as [Write; 0]);

    let recovered = Recovered {
        last_event: alert_log.last_event,
        firing: alert_log.entries().cloned().collect(),
        ..Recovered::default()
    };
    let mut alert_log = AlertLog::new(&recovered);
    assert_eq!(look(&mut alert_log, &[down("a"), down("b")]), ["+b"]);
    alert_log.apply(Evaluation::new("another", Vec::new()), 12.0);
    alert_log.apply(Evaluation::new("s", Vec::new()).with_unobserved(|alert| alert.subject == "a"), 12.0);
    assert_eq!(told(&mut alert_log), ["-b"]);
    assert_eq!(look(&mut alert_log, &[]), ["-a"]);
    assert_eq!(look(&mut alert_log, &[down("a")]), ["+a"]);
    assert_eq!(alert_log.entries().map(|entry| entry.alert.id).collect::<Vec<_>>(), [5]);
}

#[test]
fn the_end_of_an_accepted_loss_does_not_read_as_a_repair() {
    let mut alert_log = AlertLog::default();
    assert_eq!(look(&mut alert_log, &[down("a"), down("b")]), ["+a", "+b"]);
    alert_log.mark_accepted(&alert_log.causes()[0], 10.0);
    // A sweep that was under way still sees the loss.
    assert_eq!(look(&mut alert_log, &[down("a"), down("b")]), NOTHING);
    alert_log.apply(Evaluation::new("s", Vec::new()), 11.0);
    let summaries: Vec<_> = alert_log
        .take_effects()
        .announcements
        .into_iter()
        .map(|announcement| announcement.alert.summary)
        .collect();
    assert_eq!(summaries, ["a is down (accepted as normal)", "b is down"]);
}

#[test]
fn what_passes_or_is_explained_does_not_fire() {
    let (mut alert_log, patient) = (AlertLog::default(), [Condition { patience: 2, ..down("a") }]);
    for conditions in [&patient[..], &[], &patient, &[down("a").explained_if(true)], &patient] {
        assert_eq!(look(&mut alert_log, conditions), NOTHING);
    }
    assert_eq!(look(&mut alert_log, &patient), ["+a"]);
    for conditions in [&[][..], &[down("a").explained_if(true)], &[]] {
        assert_eq!(look(&mut alert_log, conditions), NOTHING);
    }
    assert_eq!(look(&mut alert_log, &[]), ["-a"]);
}

#[test]
fn a_change_stands_for_a_while_and_takes_up_later_ones() {
    let change = |line: &str| Condition { lasts: Some(100.0), ..down("a").seen([line.to_owned()]) };
    let mut alert_log = AlertLog::default();
    assert_eq!(look(&mut alert_log, &[change("one")]), ["+a"]);
    assert_eq!(look(&mut alert_log, &[]), NOTHING);
    alert_log.apply(Evaluation::new("s", vec![change("two")]), 50.0);
    alert_log.expire(149.0);
    assert_eq!(alert_log.entries().next().unwrap().alert.details, ["two", "one"]);
    alert_log.expire(150.0);
    assert_eq!(told(&mut alert_log), ["-a"]);
}

#[test]
fn a_silence_holds_back_only_what_it_names_until_it_ends() {
    let mut alert_log = AlertLog::default();
    alert_log.silence(of_device("GPU[1-2]"), None, 0.0);
    let switch =
        Condition::new("s", AlertKind::SwitchDown, "x", "leaf".into(), String::new()).on(["gpu1", "gpu2"]);
    assert_eq!(
        look(&mut alert_log, &[down("gpu1"), down("gpu2"), down("gpu3"), switch.clone()]),
        ["+gpu3", "+leaf"]
    );
    assert_eq!(look(&mut alert_log, &[down("gpu2"), down("gpu3"), switch.clone()]), NOTHING);
    alert_log.expire(60.0);
    assert_eq!(told(&mut alert_log), ["+gpu2"]);

    // Who was told of its start is told of its end.
    alert_log.silence(silence(Matcher { kind: Some(AlertKind::LinkDown), ..Matcher::default() }), None, 61.0);
    assert_eq!(look(&mut alert_log, &[down("gpu3"), down("gpu4"), switch]), ["-gpu2"]);
    assert_eq!(
        alert_log.announced().iter().map(|alert| &alert.subject).collect::<Vec<_>>(),
        ["gpu3", "leaf"]
    );
    for refused in [
        silence(Matcher::default()),
        of_device(" "),
        silence(Matcher {
            kind: Some(AlertKind::LinkDown),
            rule: Some("disk-full".into()),
            ..Matcher::default()
        }),
        silence(Matcher { rule: Some("ib-nope".into()), ..Matcher::default() }),
        NewSilence { seconds: 0, ..of_device("a") },
    ] {
        assert!(check_silence(&refused, None).is_err(), "{refused:?}");
    }
}

#[test]
fn a_finding_keeps_its_alert_while_it_spreads_or_its_node_is_out_of_reach() {
    let health = |nodes: &[&str], unreachable: &[&str]| {
        let finding = checks::Finding::new("disk-full", checks::Severity::Error, "full").on(nodes);
        let note = checks::Finding::new("note", checks::Severity::Info, "hm");
        let findings = [finding, note].into_iter().filter(|_| !nodes.is_empty()).collect();
        let unreachable = unreachable
            .iter()
            .map(|&node| Unreachable { node: node.into(), reason: String::new() })
            .collect();
        evaluate_health(
            &Health {
                report: checks::Report { findings, skipped: Vec::new() },
                unreachable,
                examined: Vec::new(),
            },
            &[],
            &Default::default(),
        )
    };
    let mut alert_log = AlertLog::default();
    for (evaluation, news) in [
        (health(&["n1"], &[]), &["+n1"][..]),
        (health(&["n1", "n2"], &[]), &["+n1"]),
        (health(&["n2"], &[]), &[]),
        (health(&[], &["n2"]), &[]),
        (health(&[], &["n1"]), &["-n1"]),
    ] {
        alert_log.apply(evaluation, 0.0);
        assert_eq!(told(&mut alert_log), news);
    }
}

#[test]
fn nodes_behind_a_dead_switch_or_off_on_purpose_make_no_alert() {
    let node = |name: &str, state: &str, flag: &str| Node {
        name: name.into(),
        state: state.into(),
        flags: vec![flag.into()],
        ..Node::default()
    };
    let nodes = vec![
        node("a", "idle", "drain"),
        node("b", "down", ""),
        node("c", "down", ""),
        node("d", "down", "reboot_issued"),
        node("e", "idle", ""),
    ];
    let mut switch =
        Condition::new("s", AlertKind::SwitchDown, "x", "leaf".into(), String::new()).on(["C"]).alert;
    switch.subnet = Some("s".into());
    let mut alert_log = AlertLog::default();
    alert_log
        .apply(evaluate_slurm(&Slurm { nodes, ..Slurm::default() }, &[switch], &Unplugged::default()), 0.0);
    let summaries: Vec<_> = alert_log.entries().map(|entry| entry.alert.summary.as_str()).collect();
    assert_eq!(summaries, ["b is down: no reason is given", "a is drained: no reason is given"]);
}

/// What people are told after a look at n1 and n2.
fn examine(
    alert_log: &mut AlertLog,
    found: Option<checks::Severity>,
    skips: &[(&[&str], &str)],
) -> Vec<String> {
    let findings = found.map(|severity| checks::Finding::new("gpu-error", severity, "bad").on(["n1"]));
    let skipped = skips.iter().map(|&(nodes, why)| {
        let gap = checks::Gap { nodes: nodes.iter().map(|&node| node.into()).collect(), why: why.into() };
        checks::Skipped { gap: (!nodes.is_empty()).then_some(gap), ..checks::Skipped::new("gpu-error", why) }
    });
    let report = checks::Report { findings: findings.into_iter().collect(), skipped: skipped.collect() };
    let health = Health { report, examined: vec!["n1".into(), "n2".into()], unreachable: Vec::new() };
    alert_log.apply(evaluate_health(&health, &[], &Default::default()), 0.0);
    told(alert_log)
}

#[test]
fn a_finding_of_another_severity_is_another_alert() {
    let mut alert_log = AlertLog::default();
    assert_eq!(examine(&mut alert_log, Some(checks::Severity::Warning), &[]), ["+n1"]);
    assert_eq!(examine(&mut alert_log, Some(checks::Severity::Error), &[]), ["-n1", "+n1"]);
    assert_eq!(alert_log.entries().map(|entry| entry.alert.severity).collect::<Vec<_>>(), [Severity::Error]);
}

#[test]
fn a_finding_stays_while_its_rule_cannot_look_at_its_node() {
    let (mut alert_log, always) = (AlertLog::default(), (&["n1", "n2"][..], "one card is unknown"));
    assert_eq!(examine(&mut alert_log, Some(checks::Severity::Error), &[always]), ["+n1"]);
    assert_eq!(examine(&mut alert_log, None, &[always, (&["n1", "n2"], "nvidia-smi: it failed")]), NOTHING);
    assert_eq!(
        examine(&mut alert_log, None, &[always, (&["n2"], "it failed"), (&[], "its finding is silenced")]),
        ["-n1"]
    );
}

#[test]
fn a_receivers_alert_stays_until_it_has_been_tried() {
    let source = |name: &str, failures, successes| Source {
        name: name.into(),
        state: if failures > 0 { SourceState::Failing } else { SourceState::Ok },
        error: (failures > 0).then(|| "refused".into()),
        interval_seconds: None,
        last_success: None,
        duration_seconds: None,
        successes,
        failures,
    };
    let (mut alert_log, names) = (AlertLog::default(), ["slack", "store"]);
    let streaks = names.map(|name| (name.to_owned(), LASTING_FAILURES)).into();
    for (failures, successes, news) in
        [(1, 0, &["+slack", "+store"][..]), (0, 0, &["-store"]), (0, 1, &["-slack"])]
    {
        alert_log
            .apply(evaluate_sources(&names.map(|name| source(name, failures, successes)), &streaks), 0.0);
        assert_eq!(told(&mut alert_log), news);
    }
}

#[test]
fn a_node_that_is_silent_or_in_error_has_one_alert_also_once_it_is_down() {
    let mut alert_log = AlertLog::default();
    let mut look = |states: [(&str, &str); 3]| {
        let node = |(name, (state, flags)): (&str, (&str, &str))| Node {
            name: name.into(),
            state: state.into(),
            flags: flags.split_whitespace().map(Into::into).collect(),
            ..Node::default()
        };
        let nodes = ["a", "b", "c"].into_iter().zip(states).map(node).collect();
        alert_log
            .apply(evaluate_slurm(&Slurm { nodes, ..Slurm::default() }, &[], &Unplugged::default()), 0.0);
        Vec::from_iter(
            alert_log.take_effects().announcements.into_iter().map(|announcement| announcement.alert.summary),
        )
    };
    let (silent, booting) = (("mixed", "not_responding"), ("idle", "not_responding powering_up"));
    assert_eq!(look([silent, ("error", ""), booting]), ["b is in Slurm's state ERROR: no reason is given"]);
    assert_eq!(look([silent, ("error", ""), booting]), ["a is not responding to Slurm"]);
    assert_eq!(look([("down", "not_responding"), ("error", ""), booting]), NOTHING);
}

#[test]
fn a_nodes_own_view_of_an_accepted_link_or_of_a_bad_gpu_is_no_second_alert() {
    let finding = |rule, node| checks::Finding::new(rule, checks::Severity::Error, "bad").on([node]);
    let findings =
        vec![finding("ib-port-down", "n1"), finding("disk-full", "n1"), finding("gpu-error", "n2")];
    let health = Health { report: checks::Report { findings, skipped: Vec::new() }, ..Health::default() };
    let lost = Condition::new("gpus", AlertKind::GpuLost, "n2", "n2".into(), String::new()).on(["n2"]);
    let mut alert_log = AlertLog::default();
    let (mut unplugged, at_work) = (Unplugged::default(), [Node { name: "n1".into(), ..Node::default() }]);
    [0.0, 300.0].into_iter().for_each(|now| unplugged.update(&["n1".to_owned()], &at_work, now));
    alert_log.apply(evaluate_health(&health, &[lost.alert], &unplugged), 0.0);
    assert_eq!(
        Vec::from_iter(alert_log.entries().map(|entry| entry.alert.rule.as_deref())),
        [Some("disk-full")]
    );
}

#[test]
fn an_alert_that_waits_to_fire_keeps_the_jobs_that_it_first_hurt() {
    let (mut alert_log, mut first) = (AlertLog::default(), Condition { patience: 2, ..down("a") });
    first.alert.jobs = vec![crate::api::JobRef { id: "7".into(), name: "x".into(), user: "ana".into() }];
    assert_eq!([look(&mut alert_log, &[first]), look(&mut alert_log, &[down("a")])].concat(), ["+a"]);
    assert_eq!(alert_log.entries().next().unwrap().alert.jobs[0].id, "7");
}
