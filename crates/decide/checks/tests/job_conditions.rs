//! The rules on what a job meets, on the evidence of a healthy lab with a few things added.

use checks::{
    Finding, Severity,
    cluster::{Evidence, judge},
};
use protocol::evidence::{
    JobConditions, Loss, NamedProgram, Need, Rehearsal, Stake, Step, StepOutcome, Stray,
};

fn with(conditions: impl Fn(&str) -> JobConditions) -> Evidence {
    let mut evidence: Evidence =
        protocol::stored::decode(1, include_bytes!("formats/bundle-1.json")).unwrap();
    for record in &mut evidence.nodes {
        record.found.as_mut().unwrap().jobs = Some(conditions(record.expected.name.as_str()));
    }
    evidence
}

fn verdict(evidence: &Evidence) -> String {
    let line = |found: Finding| format!("{:?} {} {}", found.severity, found.rule, found.nodes.join(","));
    judge(evidence).findings.into_iter().map(line).collect::<Vec<_>>().join("; ")
}

/// One step of alice's, with that outcome on the `odd` nodes.
fn rehearsed(need: Need, outcome: StepOutcome, odd: &str) -> Evidence {
    with(|node| {
        let (outcome, mode) =
            if odd.contains(node) { (outcome.clone(), "755") } else { (StepOutcome::Passed, "1777") };
        let steps = vec![Step { action: "write in /x".into(), need, place: Some("/x".into()), outcome }];
        let surroundings = [("/x".to_owned(), format!("mode {mode}"))].into();
        let rehearsal = Rehearsal { user: "alice".into(), steps, surroundings, ..Rehearsal::default() };
        JobConditions { rehearsals: Some(Ok(vec![rehearsal])), ..JobConditions::default() }
    })
}

#[test]
fn a_step_that_a_site_may_forbid_counts_only_where_a_peer_passes_it() {
    let (failed, absent) =
        (StepOutcome::Failed("Permission denied".into()), StepOutcome::Absent("none".into()));
    let all = "aura,rympha,ignis";
    for (need, outcome, odd, expected) in [
        (Need::Always, &failed, all, "Error user-step-fails aura,rympha,ignis"),
        (Need::LikePeers, &failed, all, ""),
        (Need::LikePeers, &failed, "rympha,ignis", "Error user-step-fails rympha,ignis"),
        (Need::LikePeers, &absent, "rympha,ignis", ""),
        (Need::LikePeers, &absent, "ignis", "Warning user-step-fails ignis"),
        (Need::Comfort, &failed, "rympha,ignis", ""),
        (Need::Home, &absent, all, ""),
        (Need::Home, &failed, all, "Warning user-step-fails aura,rympha,ignis"),
        (Need::Always, &StepOutcome::Slow, "ignis", ""),
    ] {
        assert_eq!(verdict(&rehearsed(need, outcome.clone(), odd)), expected, "{need:?} {outcome:?} {odd}");
    }
    let finding = judge(&rehearsed(Need::Always, failed, "ignis")).findings.remove(0);
    assert_eq!(finding.message, "ignis: alice cannot write in /x");
    assert_eq!(finding.evidence, "Permission denied\n/x: mode 755, but mode 1777 on aura");
}

#[test]
fn an_older_bundle_does_not_pass_the_rules_that_it_has_no_evidence_for() {
    let evidence: Evidence = protocol::stored::decode(1, include_bytes!("formats/bundle-1.json")).unwrap();
    let report = judge(&evidence);
    assert!(report.findings.is_empty() && report.skipped.iter().any(|skip| skip.rule == "user-step-fails"));
}

#[test]
fn a_drain_for_a_prolog_names_the_prolog() {
    let drained = |fault: Option<&str>| {
        let mut evidence = with(|node| {
            let fault = fault.filter(|_| node == "ignis").map(str::to_owned);
            let program =
                NamedProgram { option: "Prolog".into(), path: "/p".into(), stake: Stake::Start, fault };
            JobConditions { programs: vec![program], ..JobConditions::default() }
        });
        let inventory = evidence.nodes[0].found.as_mut().unwrap().inventory.as_mut().unwrap();
        let view = inventory.view.as_mut().unwrap().as_mut().unwrap();
        let (before, after) = view.nodes.split_once("NodeName=ignis").unwrap();
        let after = after.replacen("State=IDLE", "State=IDLE+DRAIN", 1);
        let (record, rest) = after.split_once("\n\n").unwrap_or((after.trim_end(), ""));
        view.nodes =
            format!("{before}NodeName=ignis{record}\n   Reason=Prolog error [slurm@1798226200]\n\n{rest}");
        let [finding] = <[Finding; 1]>::try_from(judge(&evidence).findings).unwrap();
        finding
    };
    let missing = drained(Some("No such file"));
    assert!(missing.message.starts_with("ignis: its Prolog, /p,") && missing.fix.contains("from aura"));
    assert!(missing.symptoms[0].contains("Prolog error"), "{missing:?}");
    assert_eq!(drained(None).message, "ignis: Slurm has drained it, because its Prolog failed");
}

#[test]
fn a_stray_process_is_a_warning_only_beside_a_job() {
    let severity = |is_persons, has_job: bool| {
        let stray =
            Stray { pid: 9, program: "yes".into(), user: "bob".into(), is_persons, cpus: 1.0, seconds: 60 };
        let running = Vec::from_iter(has_job.then(|| ("7".to_owned(), Some("alice".to_owned()))));
        let conditions = |_: &str| JobConditions {
            strays: vec![stray.clone()],
            running: running.iter().cloned().collect(),
            ..JobConditions::default()
        };
        judge(&with(conditions)).findings.first().map(|finding| finding.severity)
    };
    let found = [severity(true, true), severity(true, false), severity(false, true), severity(false, false)];
    assert_eq!(found, [Some(Severity::Warning), Some(Severity::Info), Some(Severity::Info), None]);
}

#[test]
fn lost_packets_account_for_what_else_fails_on_that_node() {
    let mut evidence = with(|_| JobConditions::default());
    for record in &mut evidence.nodes {
        for peer in &mut record.cross.as_mut().unwrap().peers {
            let is_lossy = [&record.expected.name, &peer.name].iter().any(|end| end.as_str() == "ignis");
            let (address, lost) = (peer.pings[0].address, if is_lossy { 12 } else { 0 });
            peer.losses.push(Loss { address, sent: 40, lost, is_of_large: false, was_busy: false });
            peer.pings[0].large_returns = !is_lossy;
        }
    }
    assert_eq!(verdict(&evidence), "Error packet-loss ignis");
}
