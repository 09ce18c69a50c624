//! Finds faults in Slurm's configuration files, without Slurm.
//!
//! An error is what keeps a daemon from starting. A warning is what Slurm accepts, but hurts.

mod byte_order_mark;
mod conf_syntax;
mod conflicting_options;
mod gpus_without_cpu_default;
mod gres_mismatch;
mod include_unreadable;
mod invalid_value;
mod mark;
mod misplaced_option;
mod missing_option;
mod no_default_memory;
mod no_default_partition;
mod node_list;
mod removed_option;
mod repeated_option;
mod shared_nodes_unconfined;
mod state_in_temporary_folder;
pub(crate) mod subject;
mod trailing_backslash;
mod undefined_node;
mod unknown_option;

use slurm::{Dialect, Version};

use self::{mark::Notes, subject::Subject};
use crate::{Family, Report, Rule};

/// One file, as it is on the disk.
#[derive(Debug, Clone)]
pub struct File {
    pub dialect: Dialect,
    /// Findings name it, and relative includes start from its folder.
    pub path: String,
    pub text: String,
}

/// What a rule must see whole. Otherwise it would report what a missing part may well set right.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    SingleLines,
    WholeConf,
}

type Check = fn(&Subject, &mut Notes);

/// Causes first.
const RULES: [(&Rule, Needs, Check); 19] = [
    (&byte_order_mark::RULE, Needs::SingleLines, byte_order_mark::check),
    (&trailing_backslash::RULE, Needs::SingleLines, trailing_backslash::check),
    (&conf_syntax::RULE, Needs::SingleLines, conf_syntax::check),
    (&include_unreadable::RULE, Needs::SingleLines, include_unreadable::check),
    (&unknown_option::RULE, Needs::SingleLines, unknown_option::check),
    (&misplaced_option::RULE, Needs::SingleLines, misplaced_option::check),
    (&removed_option::RULE, Needs::SingleLines, removed_option::check),
    (&invalid_value::RULE, Needs::SingleLines, invalid_value::check),
    (&node_list::RULE, Needs::SingleLines, node_list::check),
    (&repeated_option::RULE, Needs::SingleLines, repeated_option::check),
    (&state_in_temporary_folder::RULE, Needs::SingleLines, state_in_temporary_folder::check),
    (&gres_mismatch::RULE, Needs::SingleLines, gres_mismatch::check),
    (&missing_option::RULE, Needs::WholeConf, missing_option::check),
    (&undefined_node::RULE, Needs::WholeConf, undefined_node::check),
    (&conflicting_options::RULE, Needs::WholeConf, conflicting_options::check),
    (&no_default_partition::RULE, Needs::WholeConf, no_default_partition::check),
    (&shared_nodes_unconfined::RULE, Needs::WholeConf, shared_nodes_unconfined::check),
    (&no_default_memory::RULE, Needs::WholeConf, no_default_memory::check),
    (&gpus_without_cpu_default::RULE, Needs::WholeConf, gpus_without_cpu_default::check),
];

pub(crate) fn family() -> Family {
    Family { command: "lint", rules: RULES.iter().map(|(rule, ..)| *rule).collect() }
}

/// Judges `files`, at most one of each dialect, as that release of Slurm would.
///
/// `include` returns the text of an included file, or why it cannot. The error is for what is not a
/// configuration at all, or is past the limits.
pub fn lint(
    files: &[File],
    version: Version,
    include: &mut dyn FnMut(&str) -> Result<String, String>,
) -> Result<Report, slurm::Error> {
    let subject = Subject::read(files, version, include)?;
    let mut notes = Notes::default();
    for (rule, needs, check) in RULES {
        match needs {
            Needs::WholeConf if subject.survey(Dialect::Slurm).is_none() => {}
            Needs::WholeConf if !subject.is_whole() => {
                notes.skip(rule, "a part of slurm.conf could not be read");
            }
            _ => check(&subject, &mut notes),
        }
    }
    Ok(notes.into_report(&subject.texts))
}
