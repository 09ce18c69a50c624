//! Nodes and partitions.

use std::collections::BTreeMap;

use slurm::nodes::{self, Detail, NodeStatus};

use super::{Slurm, SlurmError, SlurmResult};

impl Slurm<'_> {
    pub fn nodes(&self) -> Result<Vec<NodeStatus>, SlurmError> {
        self.parsed(nodes::COMMAND, nodes::parse)
    }

    pub fn nodes_named(&self, range: &str) -> Result<Vec<NodeStatus>, SlurmError> {
        self.parsed(nodes::COMMAND.iter().chain([&range]), nodes::parse)
    }

    pub fn nodes_in_detail(&self) -> Result<Vec<(NodeStatus, Detail)>, SlurmError> {
        self.parsed(nodes::DETAILED_COMMAND, nodes::parse_in_detail)
    }

    /// It replaces any reason that stands. [`Drain`](crate::drain::Drain) respects a person's.
    pub fn drain<S: AsRef<str>>(&self, nodes: &[S], reason: &str) -> Result<(), SlurmError> {
        // scontrol takes one pair of quotes off a reason.
        self.set_state(nodes, "drain", &[&format!("Reason=\"{reason}\"")])
    }

    /// Slurm calls it an error to resume a node that is in service.
    pub fn resume<S: AsRef<str>>(&self, nodes: &[S]) -> Result<(), SlurmError> {
        self.set_state(nodes, "resume", &[])
    }

    fn set_state<S: AsRef<str>>(&self, nodes: &[S], state: &str, more: &[&str]) -> Result<(), SlurmError> {
        if nodes.is_empty() {
            return Ok(());
        }
        let range = nodeset::fold(nodes);
        let words = ["scontrol", "update", &format!("NodeName={range}"), &format!("State={state}")];
        self.stdout(words.iter().chain(more))
            .map(drop)
            .explain(|why| why.context(format!("cannot {state} {range}")))
    }

    /// The partitions that are up, with their longest time in minutes.
    pub fn open_partitions(&self) -> Result<BTreeMap<String, Option<u32>>, SlurmError> {
        let open = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, "up", longest] => Some((name.to_owned(), slurm::parse_minutes(longest).ok().flatten())),
            _ => None,
        };
        Ok(self
            .stdout(["sinfo", "--all", "--noheader", "--format=%R %a %l"])?
            .lines()
            .filter_map(open)
            .collect())
    }

    /// A standby takes the partitions from the saved state, which a restart leaves as it was for minutes.
    /// Setting anything, even to its own value, has it saved at once.
    pub fn save_partitions(&self) -> Result<(), SlurmError> {
        let shown = self.stdout(["scontrol", "--all", "--oneliner", "show", "partition"])?;
        let word = |key: &str| shown.split_whitespace().find(|word| word.starts_with(key));
        let Some((name, state)) = word("PartitionName=").zip(word("State=")) else { return Ok(()) };
        self.stdout(["scontrol", "update", name, state]).map(drop)
    }
}
