use protocol::evidence::Service;

use crate::{
    Rule,
    cluster::{
        AbsenceKind,
        case::{Case, Effect, Trouble},
    },
};

pub const RULE: Rule = Rule {
    id: "node-unreachable",
    summary: "A node does not answer SSH, or does not let us in",
    effect: "Slurm shows a dead node as `down*`, but only after `SlurmdTimeout`. Until then, jobs \
        that land on it hang.",
    detection: "A login is tried from this machine, and the SSH port from a few peers. The node's other \
        rules are skipped. Nodes behind a dead jump node are folded under it.",
    fix: "Restore its power, cable, address or sshd. Then resume it if Slurm keeps it down.",
};

pub fn judge(case: &mut Case) {
    let evidence = case.evidence;
    let mut absent: Vec<_> = evidence
        .nodes
        .iter()
        .filter_map(|record| Some((&record.expected, record.found.as_ref().err()?)))
        .collect();
    absent.sort_by_key(|(expected, _)| !expected.duties.jump);
    let jump = absent
        .first()
        .filter(|(expected, _)| expected.duties.jump)
        .map(|(expected, _)| expected.name.as_str());
    let tries = peers_tries(case);
    for (expected, absence) in absent.into_iter().filter(|(_, absence)| absence.kind != AbsenceKind::DiskFull)
    {
        let name = expected.name.as_str();
        if jump.is_some_and(|jump| {
            case.fold_under(jump, Trouble::Absence, name, "it is reached only through that node")
        }) {
            continue;
        }
        let tried = tries.get(name).map_or(&[][..], Vec::as_slice);
        let mut finding = match absence.kind {
            AbsenceKind::Silent if tried.iter().any(|tried| tried.ssh_answers) => RULE
                .error("it does not answer this machine, though its SSH port answers its peers")
                .fix("check the way from this machine to it, and what its login waits for"),
            AbsenceKind::Silent if tried.iter().any(|tried| tried.pings) => RULE
                .error("it answers its peers' pings, but not SSH")
                .fix("start sshd from its console, and check its firewall"),
            AbsenceKind::Silent => RULE.error("it does not answer").fix(&absence.next),
            _ => RULE.error("it answers, but cannot be examined").fix(&absence.next),
        };
        finding = finding.seen(format!("from this machine: {}", absence.cause));
        for tried in tried {
            let answer = |answers| if answers { "answers" } else { "does not answer" };
            finding = finding.seen(format!(
                "from {}: it {} pings, and its SSH port {}",
                tried.by,
                answer(tried.pings),
                answer(tried.ssh_answers)
            ));
        }
        case.blame(name, finding, vec![Effect::Everything]);
    }
}

struct Tried<'a> {
    by: &'a str,
    pings: bool,
    ssh_answers: bool,
}

fn peers_tries<'a>(case: &Case<'a>) -> std::collections::HashMap<&'a str, Vec<Tried<'a>>> {
    let mut tries = std::collections::HashMap::<_, Vec<_>>::new();
    for node in &case.nodes {
        for peer in node.peers() {
            if let Some(ssh) = peer.connections.iter().find(|connection| connection.service == Service::Ssh) {
                let pings = peer.pings.iter().any(|ping| ping.small_returns);
                let tried = Tried { by: node.name, pings, ssh_answers: ssh.failure.is_none() };
                tries.entry(peer.name.as_str()).or_default().push(tried);
            }
        }
    }
    tries
}
