//! The cluster file of a history, as a set of parts that come and go.

use std::collections::BTreeSet;

use crate::machines::{HEAD, NAMES};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Node(usize),
    User(&'static str),
    Share(&'static str),
    /// Beside `all`, which is always there.
    Partition(&'static str),
    /// Jobs survive a change of it.
    HarmlessOption,
    /// Running jobs do not.
    OtherPort,
    /// slurmctld does not start with it.
    FatalOption,
}

#[derive(Clone)]
pub struct ClusterFile(BTreeSet<Part>);

impl ClusterFile {
    pub fn new() -> Self {
        use Part::*;
        Self(
            [Node(HEAD), Node(1), Node(2), User("alice"), User("bob"), Share("data"), Partition("short")]
                .into(),
        )
    }

    pub fn has(&self, part: Part) -> bool {
        self.0.contains(&part)
    }

    pub fn set(&mut self, part: Part, is_there: bool) {
        if is_there {
            self.0.insert(part)
        } else {
            self.0.remove(&part)
        };
    }

    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        (0..NAMES.len()).filter(|&node| self.has(Part::Node(node)))
    }

    pub fn mount_points(&self) -> Vec<String> {
        let path =
            |part: &Part| if let Part::Share(name) = part { Some(format!("/srv/{name}")) } else { None };
        self.0.iter().filter_map(path).collect()
    }

    pub fn text(&self) -> String {
        let nodes = nodeset::fold(self.nodes().map(|node| NAMES[node]));
        let (mut tables, mut options) = (String::new(), String::new());
        for &part in &self.0 {
            match part {
                Part::Node(node) => {
                    let roles = if node == HEAD { "\"controller\", \"compute\"" } else { "\"compute\"" };
                    tables += &format!(
                        "[[nodes]]\nnames = \"{}\"\nroles = [{roles}]\naddresses = {{ lan = \"10.0.0.{}\" }}\n",
                        NAMES[node],
                        node + 1
                    );
                }
                Part::User(name) => tables += &format!("[users.{name}]\n"),
                Part::Share(name) => {
                    tables += &format!("[shares.{name}]\npath = \"/srv/{name}\"\nserver = \"head\"\n")
                }
                Part::Partition(name) => {
                    tables += &format!("[slurm.partitions.{name}]\nnodes = \"{nodes}\"\n")
                }
                Part::HarmlessOption => options += "KillWait = \"45\"\n",
                Part::OtherPort => options += "SlurmdPort = \"7818\"\n",
                Part::FatalOption => options += "JobSubmitPlugins = \"no_such\"\n",
            }
        }
        format!(
            "name = \"memory\"\n[networks.lan]\nsubnet = \"10.0.0.0/24\"\n{tables}\
             [slurm.partitions.all]\nnodes = \"{nodes}\"\ndefault = true\n[slurm.options]\n{options}"
        )
    }
}
