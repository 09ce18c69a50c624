use slurm::{
    Version,
    options::{Known, Section, Standing},
};

use super::{
    Notes, Subject,
    mark::{MOST_FINDINGS, brief},
};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "invalid-value",
    summary: "A key has a value that Slurm cannot take",
    effect: "Slurm refuses the file, or cannot load the plugin. With a few keys it starts all the same, \
        and jobs fail or go unrecorded.",
    detection: "Numbers, switches and times are read as Slurm reads them. Plugins and flags are compared \
        with those that come with the release.",
    fix: "Write one of the values that the finding offers. Memory is in MiB, without a unit.",
};

const WHAT_IS_COUNTED: [&str; 7] =
    ["cr_core", "cr_core_memory", "cr_cpu", "cr_cpu_memory", "cr_socket", "cr_socket_memory", "cr_memory"];

pub fn check(subject: &Subject, notes: &mut Notes) {
    let findings = subject.pairs().filter_map(|pair| {
        let known = pair.known.filter(|known| known.works_in(subject.version))?;
        Some((pair.setting, judge(known, &pair.setting.value, subject.version)?))
    });
    findings.take(MOST_FINDINGS + 1).for_each(|(setting, finding)| notes.on(setting, finding));
}

pub fn is_refused(known: &Known, value: &str, version: Version) -> bool {
    judge(known, value, version).is_some_and(|finding| finding.severity == crate::Severity::Error)
}

fn judge(known: &Known, value: &str, version: Version) -> Option<crate::Finding> {
    let key = known.name;
    // These releases start with a wrong value here, unless a plugin needs it.
    let may_go_unread = match (known.section, key) {
        (Section::Global, "PriorityWeightTRES") => version < Version::new(23, 11),
        (Section::Partition, "PreemptMode") => version >= Version::new(23, 11),
        _ => false,
    };
    let finding = |message, is_refused| {
        if is_refused && !may_go_unread { RULE.error(message) } else { RULE.warning(message) }
    };
    if let Some(wanted) = known.kind.wanted_for(value).or_else(|| wanted_for(known, value)) {
        let unit =
            if key.contains("Mem") && wanted.contains("whole") { ", in MiB and without a unit" } else { "" };
        return Some(
            finding(format!("{key} cannot be {}", brief(value)), true).fix(format!("write {wanted}{unit}")),
        );
    }
    let choices = known.choices()?;
    let item =
        choices.items(value).into_iter().find(|item| choices.standing(item, version) == Standing::Unknown)?;
    let offered = choices.offered(version);
    let fix = match spec::nearest(item, offered.iter().map(String::as_str)) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => format!("write one of {}", offered.join(", ")),
    };
    let message = format!("{key} cannot be {} in Slurm {version}", brief(item));
    Some(finding(message, choices.are_enforced(version)).fix(fix))
}

/// The keys whose values have a form of their own.
fn wanted_for(known: &Known, value: &str) -> Option<&'static str> {
    let lower = value.to_ascii_lowercase();
    let items = || lower.split(',').filter(|item| !item.is_empty());
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let (is_fine, wanted) = match (known.section, known.name) {
        (_, "MaxJobCount" | "MaxStepCount" | "FirstJobId" | "PriorityCalcPeriod") => {
            (value != "0", "1 or more")
        }
        (_, "MaxDBDMsgs") => (value.parse().ok().is_none_or(|count: u32| count >= 10_000), "10000 or more"),
        (_, "PropagatePrioProcess") => (["0", "1", "2"].contains(&value), "0, 1 or 2"),
        (_, "SlurmctldPort") => (is_port_range(value), "a port, or a rising range such as 6820-6825"),
        (Section::Node, "Port") => {
            (!lower.is_empty() && !lower.contains(char::is_alphabetic), "a port, or one for each node")
        }
        (_, "BcastExclude") => {
            (lower == "none" || items().all(|path| path.starts_with('/')), "none, or absolute paths")
        }
        (_, "Licenses") => (
            items().all(|item| item.split_once(':').is_none_or(|(_, count)| is_number(count))),
            "NAME:COUNT for each licence",
        ),
        (_, "TRESBillingWeights" | "TRESWeights" | "PriorityWeightTRES") => {
            (items().all(|item| item.contains('=')), "a list such as CPU=1.0,Mem=0.25G")
        }
        (_, "AccountingStorageTRES") => (
            items().all(|item| {
                item.contains('/')
                    || ["billing", "cpu", "energy", "mem", "node", "pages", "vmem"].contains(&item)
            }),
            "resources such as cpu, mem or gres/gpu",
        ),
        (Section::Global, "SelectTypeParameters") => (
            items().filter(|item| WHAT_IS_COUNTED.contains(item)).count() <= 1,
            "one word for all that is counted, such as CR_Core_Memory",
        ),
        (Section::Gres, "Count") => {
            (super::subject::gres_count(value).is_some(), "a whole number, which may end in K, M, G, T or P")
        }
        _ => return None,
    };
    (!is_fine).then_some(wanted)
}

fn is_port_range(value: &str) -> bool {
    let port = |text: &str| text.parse::<u32>().ok().filter(|&port| port > 0);
    match value.split_once('-') {
        Some((first, last)) => port(first).is_some() && port(first) < port(last),
        None => port(value).is_some(),
    }
}
