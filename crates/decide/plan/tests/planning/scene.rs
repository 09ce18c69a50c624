//! A cluster file with made-up facts.

use std::{collections::HashMap, sync::Arc};

use nodeset::NodeName;
use plan::{Blueprint, NodePlan, Observed, Roster, Site};
use protocol::{Facts, FileState, FoundPaths, GroupEntry, Resource, UserEntry};
use spec::{Cluster, Source};

pub const GIB: u64 = 1 << 30;
const FILE: &str = r#"
name = "test"
[networks.lan]
subnet = "10.0.0.0/24"
[[nodes]]
names = "head"
roles = ["controller"]
addresses = { lan = "10.0.0.1" }
[[nodes]]
names = "n[1-2]"
addresses = { lan = "10.0.0.[2-3]" }
"#;

pub struct Scene {
    pub cluster: Cluster,
    pub facts: HashMap<NodeName, Arc<Facts>>,
    pub roster: Option<Roster>,
    pub supply: Option<plan::supply::Supply>,
    pub directory: Option<protocol::ldap::Answer>,
}

impl Scene {
    /// `more` goes on from the last group of nodes.
    pub fn new(more: &str) -> Self {
        Self::with_network("", more)
    }

    pub fn with_network(keys: &str, more: &str) -> Self {
        Self::of(&(FILE.replace("[networks.lan]", &format!("[networks.lan]\n{keys}")) + more))
    }

    pub fn of(text: &str) -> Self {
        let cluster = Source::new("cluster.toml", text).parse().unwrap();
        let facts = cluster
            .nodes
            .iter()
            .map(|node| (node.name.clone(), Arc::new(fixtures::fresh_node(node.address))))
            .collect();
        Self { cluster, facts, roster: None, supply: None, directory: None }
    }

    pub fn node(&mut self, name: &str) -> &mut Facts {
        Arc::make_mut(self.facts.get_mut(name).unwrap())
    }

    pub fn user(&mut self, node: &str, name: &str, id: u32, local: bool) {
        self.node(node).users.push(UserEntry {
            name: name.into(),
            uid: id,
            gid: id,
            home: "/".into(),
            local,
        });
        self.node(node).groups.push(GroupEntry { name: name.into(), gid: id, members: Vec::new(), local });
    }

    pub fn site(&self) -> Site {
        let seen = Observed {
            controller: &self.facts[&self.cluster.controller().name],
            facts: &self.facts,
            roster: self.roster.as_ref(),
            conf: None,
            state: &FoundPaths::default(),
            munge_key: None,
            directory: self.directory.as_ref(),
            fresh_munge_key: "fresh".into(),
            supply: self.supply.as_ref(),
        };
        Site::settle(&self.cluster, &seen).unwrap()
    }

    pub fn conf(&self) -> String {
        Blueprint::new(&self.cluster, &self.site()).slurm_conf.text().into_owned()
    }

    pub fn plan(&self, position: usize) -> NodePlan {
        Blueprint::new(&self.cluster, &self.site()).node(position).unwrap()
    }

    /// Each resource's id, and under it the text of a file or block.
    pub fn resources(&self, position: usize) -> String {
        let text = |item: protocol::Item| match &item.resource {
            Resource::File { state: Some(FileState::Regular { content, .. }), .. }
            | Resource::Block { body: content, .. } => {
                format!("{}\n{}", item.resource.id(), content.text())
            }
            other => format!("{} {other:?}\n", other.id()),
        };
        self.plan(position).items().into_iter().map(text).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.site().warnings.iter().map(ToString::to_string).collect()
    }

    pub fn refusals(&self) -> Vec<String> {
        self.site().refusals.into_iter().map(|refusal| refusal.cause).collect()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}
