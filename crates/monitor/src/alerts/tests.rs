use super::{cluster::*, *};
use crate::{
    api::{Matcher, NewSilence},
    feed::{Health, Node, Slurm, Unreachable},
    store::{Recovered, Write},
};

fn down(node: &str) -> Condition {
    Condition::new("s", AlertKind::LinkDown, node, node.to_owned(), format!("{node} is down")).on([node])
}

/// Each as `+subject` or `-subject`.
fn told(book: &mut Book) -> Vec<String> {
    let notices = book.take_effects().notices;
    notices
        .iter()
        .map(|alert| format!("{}{}", if alert.resolved.is_some() { '-' } else { '+' }, alert.subject))
        .collect()
}

fn look(book: &mut Book, conditions: &[Condition]) -> Vec<String> {
    book.judge(Judgement::new("s", conditions.to_vec()), 10.0);
    told(book)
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
    let mut book = Book::default();
    assert_eq!(look(&mut book, &[down("a")]), ["+a"]);
    book.judge(Judgement::new("s", vec![down("a")]), 11.0);
    assert_eq!(book.take_effects().writes, [] as [Write; 0]);

    let recovered = Recovered {
        last_event: book.last_event,
        firing: book.entries().cloned().collect(),
        ..Recovered::default()
    };
    let mut book = Book::new(&recovered);
    assert_eq!(look(&mut book, &[down("a"), down("b")]), ["+b"]);
    book.judge(Judgement::new("another", Vec::new()), 12.0);
    book.judge(Judgement::new("s", Vec::new()).blind_to(|alert| alert.subject == "a"), 12.0);
    assert_eq!(told(&mut book), ["-b"]);
    assert_eq!(look(&mut book, &[]), ["-a"]);
    assert_eq!(look(&mut book, &[down("a")]), ["+a"]);
    assert_eq!(book.entries().map(|entry| entry.alert.id).collect::<Vec<_>>(), [5]);
}

#[test]
fn what_passes_or_is_explained_does_not_fire() {
    let (mut book, patient) = (Book::default(), [Condition { patience: 2, ..down("a") }]);
    for conditions in [&patient[..], &[], &patient, &[down("a").explained_if(true)], &patient] {
        assert_eq!(look(&mut book, conditions), NOTHING);
    }
    assert_eq!(look(&mut book, &patient), ["+a"]);
    for conditions in [&[][..], &[down("a").explained_if(true)], &[]] {
        assert_eq!(look(&mut book, conditions), NOTHING);
    }
    assert_eq!(look(&mut book, &[]), ["-a"]);
}

#[test]
fn a_change_stands_for_a_while_and_takes_up_later_ones() {
    let change = |line: &str| Condition { lasts: Some(100.0), ..down("a").seen([line.to_owned()]) };
    let mut book = Book::default();
    assert_eq!(look(&mut book, &[change("one")]), ["+a"]);
    assert_eq!(look(&mut book, &[]), NOTHING);
    book.judge(Judgement::new("s", vec![change("two")]), 50.0);
    book.expire(149.0);
    assert_eq!(book.entries().next().unwrap().alert.details, ["two", "one"]);
    book.expire(150.0);
    assert_eq!(told(&mut book), ["-a"]);
}

#[test]
fn a_silence_holds_back_only_what_it_names_until_it_ends() {
    let mut book = Book::default();
    book.silence(of_device("GPU[1-2]"), 0.0);
    let switch =
        Condition::new("s", AlertKind::SwitchDown, "x", "leaf".into(), String::new()).on(["gpu1", "gpu2"]);
    assert_eq!(
        look(&mut book, &[down("gpu1"), down("gpu2"), down("gpu3"), switch.clone()]),
        ["+gpu3", "+leaf"]
    );
    assert_eq!(look(&mut book, &[down("gpu2"), down("gpu3"), switch.clone()]), NOTHING);
    book.expire(60.0);
    assert_eq!(told(&mut book), ["+gpu2"]);

    // Who was told of its start is told of its end.
    book.silence(silence(Matcher { kind: Some(AlertKind::LinkDown), ..Matcher::default() }), 61.0);
    assert_eq!(look(&mut book, &[down("gpu3"), switch]), ["-gpu2"]);
    for refused in [
        silence(Matcher::default()),
        of_device(" "),
        of_device("n[1-30000]"),
        NewSilence { seconds: 0, ..of_device("a") },
    ] {
        assert!(check_silence(&refused).is_err(), "{refused:?}");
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
        judge_health(
            &Health {
                report: checks::Report { findings, skipped: Vec::new() },
                unreachable,
                examined: Vec::new(),
            },
            &[],
        )
    };
    let mut book = Book::default();
    for (judgement, news) in [
        (health(&["n1"], &[]), &["+n1"][..]),
        (health(&["n1", "n2"], &[]), &[]),
        (health(&["n2"], &[]), &[]),
        (health(&[], &["n2"]), &[]),
        (health(&[], &["n1"]), &["-n1"]),
    ] {
        book.judge(judgement, 0.0);
        assert_eq!(told(&mut book), news);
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
        node("d", "down", "powered_down"),
        node("e", "idle", ""),
    ];
    let mut switch =
        Condition::new("s", AlertKind::SwitchDown, "x", "leaf".into(), String::new()).on(["C"]).alert;
    switch.subnet = Some("s".into());
    let mut book = Book::default();
    book.judge(judge_slurm(&Slurm { nodes, jobs: Vec::new() }, &[switch]), 0.0);
    let summaries: Vec<_> = book.entries().map(|entry| entry.alert.summary.as_str()).collect();
    assert_eq!(summaries, ["b is down: no reason is given", "a is drained: no reason is given"]);
}
