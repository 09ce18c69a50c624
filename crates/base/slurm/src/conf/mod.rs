//! `slurm.conf` as Slurm reads it.
//!
//! Time and memory are linear in the text and the names that it stands for, within these limits:
//! 32 MiB of text in 1,000 files, includes 16 deep, 64 keys on a node or partition, 100,000 nodes,
//! and 2,000,000 node names in all.

mod lines;
mod names;
mod node;
mod reader;
mod setting;
mod survey;

use std::sync::Arc;

pub use node::ConfNode;
pub use setting::{Setting, Settings};
pub use survey::{Dialect, Flaw, Stray, Survey};

use crate::Error;

#[derive(Debug, Clone, Default)]
pub struct Conf {
    written: Vec<Arc<Setting>>,
    globals: Vec<Arc<Setting>>,
    nodes: Vec<ConfNode>,
    partitions: Vec<ConfPartition>,
    other_lines: Vec<Settings>,
    down_nodes: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct ConfPartition {
    pub name: String,
    /// With `ALL` and node sets expanded, each name once. Some may have no `NodeName` line.
    pub nodes: Vec<String>,
    pub settings: Settings,
}

impl ConfPartition {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key)
    }

    /// Whether each job gets whole nodes. From 26.05, `Exclusive` overrides `OverSubscribe=EXCLUSIVE`.
    pub fn gives_whole_nodes(&self) -> bool {
        let is = |key, word: &str| self.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word));
        is("Exclusive", "NODE")
            || is("Exclusive", "TOPO")
            || (is("OverSubscribe", "EXCLUSIVE") && !is("Exclusive", "NO") && !is("Exclusive", "NONE"))
    }
}

impl Conf {
    /// Reads `text`, which came from `file_name`. Keys that Slurm does not know are kept.
    ///
    /// `include` returns the text of a file, or why it cannot. The path that it gets is ready to
    /// open: a relative one is already joined to the folder of the file that names it.
    pub fn parse(
        file_name: &str,
        text: &str,
        include: &mut dyn FnMut(&str) -> Result<String, String>,
    ) -> Result<Conf, Error> {
        reader::read(file_name, text, include)
    }

    /// A global option, in any case. The last one wins.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.setting(key).map(|setting| setting.value.as_str())
    }

    pub fn setting(&self, key: &str) -> Option<&Setting> {
        self.globals().rfind(|setting| setting.is(key))
    }

    /// Global options in written order, repeated ones too.
    pub fn globals(&self) -> impl DoubleEndedIterator<Item = &Setting> {
        self.globals.iter().map(Arc::as_ref)
    }

    /// Every `Key=Value` of every kind of line in written order, whether or not it takes effect.
    pub fn written(&self) -> impl ExactSizeIterator<Item = &Setting> {
        self.written.iter().map(Arc::as_ref)
    }

    /// Host names of the controllers, the primary first.
    pub fn controllers(&self) -> Vec<&str> {
        let hosts = self.globals().filter(|setting| setting.is("SlurmctldHost"));
        let mut values: Vec<&str> = hosts.map(|setting| setting.value.as_str()).collect();
        if values.is_empty() {
            values.extend(["ControlMachine", "BackupController"].iter().filter_map(|key| self.get(key)));
        }
        let without_address = values.into_iter().filter_map(|value| value.split('(').next());
        without_address.flat_map(|names| names.split(',')).filter(|name| !name.is_empty()).collect()
    }

    /// The address or second name at which the primary controller is reached, if the file has one.
    pub fn controller_address(&self) -> Option<&str> {
        match self.globals().find(|setting| setting.is("SlurmctldHost")) {
            Some(host) => host.value.split_once('(')?.1.strip_suffix(')'),
            None => self.get("ControlAddr"),
        }
    }

    /// One for each name of each `NodeName` line, in written order.
    pub fn nodes(&self) -> &[ConfNode] {
        &self.nodes
    }

    pub fn partitions(&self) -> &[ConfPartition] {
        &self.partitions
    }

    /// The `NodeSet`, `DownNodes`, `FrontendName` and `PowerAction` lines.
    pub fn other_lines(&self) -> &[Settings] {
        &self.other_lines
    }

    /// Nodes that a `DownNodes` or `NodeName` line puts in state `DOWN`.
    pub fn down_nodes(&self) -> &[String] {
        &self.down_nodes
    }
}
