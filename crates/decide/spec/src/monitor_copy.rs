//! The cluster file as a monitor node keeps it.

use toml_edit::{
    DocumentMut, InlineTable, Item, KeyMut, Table, Value,
    visit_mut::{self, VisitMut},
};

use crate::{Cluster, SlurmSource, Source};

/// Where the copy's paths and logins lead on that node.
pub struct MonitorPlaces<'a> {
    pub ssh_user: &'a str,
    pub ssh_config: &'a str,
    /// It holds each secret under the name of its key.
    pub secrets: &'a str,
    pub node_name_map: &'a str,
}

impl Source {
    /// Without comments, and without whatever only the admin's machine has. So a colleague's file, which may
    /// differ in those, gives the same copy.
    pub fn for_monitor(&self, cluster: &Cluster, places: &MonitorPlaces) -> String {
        let mut document: DocumentMut = self.text().parse().unwrap_or_default();
        let secrets = cluster.access_files().chain(cluster.webhook_files()).map(|file| file.key);
        let mut paths: Vec<_> = secrets.map(|key| (key, format!("{}/{key}", places.secrets))).collect();
        paths.push(("node_name_map", places.node_name_map.to_owned()));
        for name in ["monitor", "alerts", "infiniband"] {
            let Some(table) = document.get_mut(name).and_then(Item::as_table_like_mut) else { continue };
            table.remove("topology_conf");
            for (key, path) in &paths {
                if table.contains_key(key) {
                    table.insert(key, toml_edit::value(path));
                }
            }
        }
        if let Some(slurm) = document.get_mut("slurm").and_then(Item::as_table_like_mut)
            && matches!(cluster.slurm.source, SlurmSource::Tarball(_) | SlurmSource::Packages { .. })
        {
            slurm.remove("source");
        }
        if let Some(directory) = document.get_mut("directory").and_then(Item::as_table_like_mut)
            && directory.contains_key("bind_password_file")
        {
            directory.insert("bind_password_file", toml_edit::value("unread"));
        }
        // Files and scripts may hold secrets.
        document.remove("files");
        if let Some(slurm) = document.get_mut("slurm").and_then(Item::as_table_like_mut) {
            slurm.remove("scripts");
        }
        match document.get_mut("nodes") {
            Some(Item::ArrayOfTables(groups)) => {
                groups.iter_mut().for_each(|group| drop(group.remove("ssh_host")))
            }
            Some(Item::Value(Value::Array(groups))) => {
                let groups = groups.iter_mut().filter_map(Value::as_inline_table_mut);
                groups.for_each(|group| drop(group.remove("ssh_host")));
            }
            _ => {}
        }
        let network = cluster.main_network().name.as_str();
        let ssh = [("user", places.ssh_user), ("config", places.ssh_config), ("network", network)];
        document.remove("ssh");
        document.insert("ssh", toml_edit::value(InlineTable::from_iter(ssh)));
        document.set_trailing("");
        Plain.visit_document_mut(&mut document);
        document.to_string()
    }
}

/// Drops comments and spacing.
struct Plain;

impl VisitMut for Plain {
    fn visit_table_mut(&mut self, table: &mut Table) {
        table.decor_mut().clear();
        visit_mut::visit_table_mut(self, table);
    }

    fn visit_table_like_kv_mut(&mut self, mut key: KeyMut<'_>, item: &mut Item) {
        key.fmt();
        visit_mut::visit_table_like_kv_mut(self, key, item);
    }

    fn visit_value_mut(&mut self, value: &mut Value) {
        value.decor_mut().clear();
        match value {
            Value::Array(array) => array.fmt(),
            Value::InlineTable(table) => {
                table.set_trailing("");
                table.set_trailing_comma(false);
            }
            _ => {}
        }
        visit_mut::visit_value_mut(self, value);
    }
}
