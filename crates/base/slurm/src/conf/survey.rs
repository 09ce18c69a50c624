//! Reading on after a fault, for a tool that wants to name them all.

use std::{ops::Range, sync::Arc};

use super::{Conf, Setting};
use crate::{
    Error, Place,
    options::{Section, lookup},
};

/// The files that share the syntax of `slurm.conf`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Slurm,
    Cgroup,
    Gres,
}

impl Dialect {
    /// Where the keys belong that follow `first` on its line.
    pub fn section_after(self, first: &str) -> Option<Section> {
        match (self, first.to_ascii_lowercase().as_str()) {
            (Self::Slurm, "nodename") => Some(Section::Node),
            (Self::Slurm, "partitionname") => Some(Section::Partition),
            (Self::Slurm, "nodeset") => Some(Section::NodeSet),
            (Self::Slurm, "downnodes") => Some(Section::DownNodes),
            (Self::Slurm, "frontendname") => Some(Section::Frontend),
            (Self::Slurm, "poweraction") => Some(Section::PowerAction),
            (Self::Gres, _) => Some(Section::Gres),
            _ => None,
        }
    }

    /// Where the keys belong that open a line.
    pub fn top_section(self) -> Section {
        match self {
            Self::Slurm => Section::Global,
            Self::Cgroup => Section::Cgroup,
            Self::Gres => Section::Gres,
        }
    }

    /// Whether `key` is meant to open a line, and not to continue `line`, whose first key is `first`.
    pub(super) fn opens_line(self, first: &str, line: &str, key: &str) -> bool {
        if self == Self::Gres {
            let has_name = || line.split_whitespace().any(|word| word.to_lowercase().starts_with("name="));
            return key.eq_ignore_ascii_case("NodeName") || (key.eq_ignore_ascii_case("Name") && has_name());
        }
        let continues = self.section_after(first).is_some_and(|section| lookup(section, key).is_some());
        !continues && lookup(self.top_section(), key).is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// Text that is not `Key=Value`.
    Syntax,
    Include,
    /// A list of nodes that is malformed.
    Names,
    /// A node or partition that is defined twice.
    Duplicate,
}

/// A backslash at the end of a line that has nothing to continue it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stray {
    pub place: Place,
    /// The first word of the line that it swallows; `None` where that is empty.
    pub swallows: Option<String>,
    /// No space parts the two lines, so that word becomes the end of a value.
    pub glues: bool,
}

/// All that could be read, as if each stray backslash were not there.
#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// Only a `slurm.conf` has nodes and partitions.
    pub conf: Conf,
    pub dialect: Dialect,
    pub flaws: Vec<(Flaw, Error)>,
    pub strays: Vec<Stray>,
    pub(super) lines: Vec<Range<usize>>,
}

impl Survey {
    /// Like [`Conf::parse`], but only a file past the limits is an error.
    pub fn of(
        dialect: Dialect,
        file_name: &str,
        text: &str,
        include: &mut dyn FnMut(&str) -> Result<String, String>,
    ) -> Result<Self, Error> {
        super::reader::survey(dialect, file_name, text, include)
    }

    /// The pairs of each line, with those of the lines that continue it. None is empty.
    pub fn lines(&self) -> impl Iterator<Item = &[Arc<Setting>]> {
        self.lines.iter().map(|range| &self.conf.written[range.clone()])
    }
}
