//! Which of the cluster's nodes each subnet has. All watchers share this.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use checks::fabric::{Census, Scope};
use fabric::Topology;

use crate::{Settings, lock};

/// By subnet. Clones share it.
#[derive(Clone, Default)]
pub struct Censuses(Arc<Mutex<HashMap<String, Arc<Census>>>>);

impl Censuses {
    /// `known` includes what has gone, so an outage does not change which subnet the cluster file describes.
    pub fn take(&self, subnet: &str, settings: &Settings, known: &Topology) {
        if let Some(cluster) = &settings.cluster {
            let census = Arc::new(Census::take(cluster, known));
            lock(&self.0).insert(subnet.to_owned(), census);
        }
    }

    pub fn scope<'a>(&self, subnet: &str, settings: &'a Settings) -> Option<Scope<'a>> {
        let all = lock(&self.0);
        let others = settings.subnets.iter().filter(|other| other.name != subnet);
        Some(Scope {
            cluster: settings.cluster.as_deref()?,
            own: all.get(subnet)?.clone(),
            others: others.map(|other| all.get(&other.name).cloned()).collect(),
        })
    }
}
