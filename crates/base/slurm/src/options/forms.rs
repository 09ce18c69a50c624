//! The form that a key's value must have.

use super::{Known, Section};
use crate::{Version, gres::gres_count};

const WHAT_IS_COUNTED: [&str; 7] =
    ["cr_core", "cr_core_memory", "cr_cpu", "cr_cpu_memory", "cr_socket", "cr_socket_memory", "cr_memory"];

impl Known {
    /// What Slurm wants instead of `value`, if that has the wrong form.
    pub fn wanted_for(&self, value: &str) -> Option<&'static str> {
        self.kind.wanted_for(value).or_else(|| own_form(self, value))
    }

    /// False where this release starts with a wrong value, unless a plugin needs it.
    pub fn is_checked_at_start(&self, version: Version) -> bool {
        match (self.section, self.name) {
            (Section::Global, "PriorityWeightTRES") => version >= Version::new(23, 11),
            (Section::Partition, "PreemptMode") => version < Version::new(23, 11),
            _ => true,
        }
    }
}

/// The keys whose values have a form of their own.
fn own_form(known: &Known, value: &str) -> Option<&'static str> {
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
            value
                .split([',', ';'])
                .all(|item| item.split_once(':').is_none_or(|(_, count)| is_number(count))),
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
            (gres_count(value).is_some(), "a whole number, which may end in K, M, G, T or P")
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
