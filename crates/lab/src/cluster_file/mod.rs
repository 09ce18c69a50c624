//! Writes the lab's copy of a cluster file.

mod without_rdma;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use crate::{
    error::{Context, Error},
    layout::{Kind, Node},
    user_dir,
};

const OVERRIDES: &str = "config_overrides";

/// What only a node with a kernel of its own can do for a share.
const SERVED_SHARE: [(&str, &str); 7] = [
    ("server", "NFS"),
    ("guests", "a served share's guests"),
    ("owner", "a served share's owner"),
    ("group", "a served share's group"),
    ("mode", "a served share's mode"),
    ("lvm", "a logical volume"),
    ("quota", "a quota"),
];

/// The same file less what this kind of lab cannot do, and a line on each thing left out.
pub fn within_reach(text: &str, kind: Kind) -> Result<(String, Vec<String>), Error> {
    let mut document = parse(text)?;
    let mut left_out = without_rdma::strip(&mut document, kind);
    if kind == Kind::Containers {
        left_out.extend(strip_share_servers(&mut document));
    }
    Ok((document.to_string(), left_out))
}

/// Every share becomes one that exists already.
fn strip_share_servers(document: &mut DocumentMut) -> Vec<String> {
    let mut left_out = Vec::new();
    let shares = document.as_table_mut().get_mut("shares").and_then(Item::as_table_like_mut);
    for (name, share) in shares.into_iter().flat_map(TableLike::iter_mut) {
        let Some(share) = share.as_table_like_mut() else { continue };
        for (key, purpose) in SERVED_SHARE {
            if share.remove(key).is_some() {
                left_out.push(format!("shares.{}.{key}: {purpose} needs `lab up --vm`", name.get()));
            }
        }
    }
    left_out
}

/// The same file, naming the same other files from whatever folder it is in.
pub fn with_absolute_paths(text: &str, cluster: &spec::Cluster) -> Result<String, Error> {
    let (mut document, infiniband) = (parse(text)?, &cluster.infiniband);
    let secrets = cluster.access_files().map(|file| ("monitor", file));
    for (table, file) in secrets.chain(cluster.webhook_files().map(|file| ("alerts", file))) {
        set(section(document.as_table_mut(), table)?, file.key, &file.path.to_string_lossy());
    }
    for (key, path) in
        [("node_name_map", &infiniband.node_name_map), ("topology_conf", &infiniband.topology_conf)]
    {
        if let Some(path) = path {
            set(section(document.as_table_mut(), "infiniband")?, key, &path.to_string_lossy());
        }
    }
    Ok(document.to_string())
}

/// The same cluster, reached through the lab and allowed to claim more cores than the host has.
pub fn for_lab(text: &str, user: &str, nodes: &[Node]) -> Result<String, Error> {
    let mut document = parse(text)?;
    node_groups(&mut document).into_iter().for_each(|group| rewrite_ssh_host(group, nodes));
    let ssh = section(document.as_table_mut(), "ssh")?;
    set(ssh, "user", user);
    set(ssh, "config", user_dir::SSH_CONFIG);
    add_overrides(section(section(document.as_table_mut(), "slurm")?, "options")?);
    Ok(document.to_string())
}

fn rewrite_ssh_host(group: &mut dyn TableLike, nodes: &[Node]) {
    let ranges = without_rdma::strings(group.get("names"));
    let names = ranges.iter().flat_map(|range| nodeset::expand(range).unwrap_or_default());
    let members: Vec<&Node> = names.filter_map(|name| nodes.iter().find(|node| node.name == name)).collect();
    if members.iter().all(|node| node.ssh_host.is_none()) {
        group.remove("ssh_host");
        return;
    }
    let hosts: Vec<_> =
        members.iter().map(|node| node.ssh_host.unwrap_or(node.address).to_string()).collect();
    set(group, "ssh_host", &hosts.join(","));
}

fn add_overrides(options: &mut dyn TableLike) {
    let key = (options.iter().map(|(key, _)| key))
        .find(|key| key.eq_ignore_ascii_case("SlurmdParameters"))
        .unwrap_or("SlurmdParameters")
        .to_owned();
    let has_overrides = |list: &str| list.split(',').any(|word| word.trim().eq_ignore_ascii_case(OVERRIDES));
    if let Some(list) = options.get_mut(&key).and_then(Item::as_array_mut) {
        if !list.iter().filter_map(Value::as_str).any(has_overrides) {
            list.push(OVERRIDES);
        }
        return;
    }
    let merged = match options.get(&key).and_then(Item::as_str) {
        None | Some("") => OVERRIDES.into(),
        Some(list) if has_overrides(list) => return,
        Some(list) => format!("{list},{OVERRIDES}"),
    };
    set(options, &key, &merged);
}

/// Keeps the comments around a value that is there already.
fn set(table: &mut dyn TableLike, key: &str, text: &str) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(value) => {
            let decor = value.decor().clone();
            *value = text.into();
            *value.decor_mut() = decor;
        }
        None => drop(table.insert(key, toml_edit::value(text))),
    }
}

fn section<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike, Error> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).ok_or_else(|| {
        Error::input(format!("`{key}` in the cluster file is not a table"), format!("write it as [{key}]"))
    })
}

fn node_groups(document: &mut DocumentMut) -> Vec<&mut dyn TableLike> {
    match document.as_table_mut().get_mut("nodes") {
        Some(Item::ArrayOfTables(groups)) => groups.iter_mut().map(|group| group as _).collect(),
        Some(Item::Value(Value::Array(groups))) => {
            groups.iter_mut().filter_map(Value::as_inline_table_mut).map(|group| group as _).collect()
        }
        _ => Vec::new(),
    }
}

fn parse(text: &str) -> Result<DocumentMut, Error> {
    text.parse::<DocumentMut>().doing("read the cluster file")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_gets_the_labs_settings_and_keeps_comments() {
        let text = "# Mine.\nname = \"c\"\n\n[ssh]\nconfig = \"real\" # why\n\n\
                    [[nodes]]\nnames = \"a\"\nssh_host = \"a.example.org\"\n";
        let expected = "# Mine.\nname = \"c\"\n\n[ssh]\nconfig = \"ssh_config\" # why\nuser = \"root\"\n\n\
                        [[nodes]]\nnames = \"a\"\n\n[slurm.options]\nSlurmdParameters = \"config_overrides\"\n";
        assert_eq!(for_lab(text, "root", &[]).unwrap(), expected);
        assert_eq!(for_lab(expected, "root", &[]).unwrap(), expected);
    }

    #[test]
    fn overrides_join_the_files_own_parameters_in_any_spelling() {
        for (text, expected) in [
            ("[slurm.options]\nslurmdparameters = \"a\"", r#"slurmdparameters = "a,config_overrides""#),
            ("slurm.options.SlurmdParameters = [\"a\"]", r#"["a", "config_overrides"]"#),
            (
                "slurm = { options = { SlurmdParameters = \"a, Config_Overrides\" } }",
                r#""a, Config_Overrides""#,
            ),
            ("slurm = { state_dir = \"/s\" }", r#"options = { SlurmdParameters = "config_overrides" }"#),
        ] {
            let copy = for_lab(text, "admin", &[]).unwrap();
            assert!(copy.contains(expected), "{copy}");
            assert_eq!(for_lab(&copy, "admin", &[]).unwrap(), copy);
        }
    }

    #[test]
    fn inline_node_groups_lose_their_real_host_too() {
        let copy = for_lab("nodes = [{ names = \"a\", ssh_host = \"real\" }]", "admin", &[]).unwrap();
        assert!(!copy.contains("real"), "{copy}");
    }

    #[test]
    fn a_share_loses_what_needs_a_kernel_and_keeps_the_rest() {
        let text = "[shares.a]\npath = '/a'\nserver = 'n'\nhomes = true\nlvm = { size = '1G' }\n";
        let (copy, left_out) = within_reach(text, Kind::Containers).unwrap();
        assert_eq!(copy, "[shares.a]\npath = '/a'\nhomes = true\n");
        assert_eq!(left_out.len(), 2);
    }
}
