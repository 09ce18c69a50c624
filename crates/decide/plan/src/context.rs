//! What a service needs to know to plan one node.

use platform::Platform;
use protocol::Facts;
use spec::{Cluster, Node};

use crate::{NodeProfile, Site};

pub(crate) struct Context<'a> {
    pub cluster: &'a Cluster,
    pub site: &'a Site,
    pub position: usize,
    pub node: &'a Node,
    pub platform: &'static Platform,
    pub profile: &'a NodeProfile,
}

impl Context<'_> {
    pub fn is_primary(&self) -> bool {
        self.node.name == self.cluster.controller().name
    }

    /// `None` for a node that is only assumed.
    pub fn facts(&self) -> Option<&Facts> {
        self.profile.facts.as_deref()
    }

    pub fn read(&self, path: &str) -> Option<String> {
        Some(self.facts()?.paths.content(path)?.text().into_owned())
    }
}
