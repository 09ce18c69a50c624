//! Reads what only the lab needs from a cluster file, and writes the lab's copy of it.

use std::collections::HashMap;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use crate::{
    error::{Context, Error},
    user_dir,
};

const OVERRIDES: &str = "config_overrides";

/// The file's `interface` and `interfaces` keys.
#[derive(Debug, Default)]
pub struct InterfaceNames {
    by_network: HashMap<String, String>,
    by_node: HashMap<(String, String), String>,
}

impl InterfaceNames {
    pub fn read(text: &str) -> Result<Self, Error> {
        let mut document = parse(text)?;
        let mut names = Self::default();
        for (network, keys) in pairs(document.get("networks")) {
            if let Some(interface) = keys.get("interface") {
                names.by_network.insert(network.into(), interface_name(interface, network)?);
            }
        }
        for group in node_groups(&mut document) {
            let nodes = group.get("names").and_then(Item::as_str).unwrap_or_default();
            for (network, interface) in pairs(group.get("interfaces")) {
                let interface = interface_name(interface, network)?;
                for node in nodeset::expand(nodes).unwrap_or_default() {
                    names.by_node.insert((node, network.into()), interface.clone());
                }
            }
        }
        Ok(names)
    }

    pub fn of_network(&self, network: &str) -> Option<&str> {
        self.by_network.get(network).map(String::as_str)
    }

    pub fn of_node(&self, node: &str, network: &str) -> Option<&str> {
        self.by_node.get(&(node.into(), network.into())).map(String::as_str)
    }
}

fn interface_name(item: &Item, network: &str) -> Result<String, Error> {
    let name = item.as_str().unwrap_or_default();
    let is_valid = name.len() <= 15
        && name != "lo"
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !is_valid {
        return Err(Error::input(
            format!(
                "the interface {name:?} of the network {network:?} is not a name that the lab can create"
            ),
            "use a letter, then up to 14 letters, digits, dots, dashes or underscores",
        ));
    }
    Ok(name.into())
}

/// The same cluster, reached through the lab and allowed to claim more cores than the host has.
pub fn for_lab(text: &str, user: &str) -> Result<String, Error> {
    let mut document = parse(text)?;
    for group in node_groups(&mut document) {
        group.remove("ssh_host");
    }
    let ssh = section(document.as_table_mut(), "ssh")?;
    set(ssh, "user", user);
    set(ssh, "config", user_dir::SSH_CONFIG);
    add_overrides(section(section(document.as_table_mut(), "slurm")?, "options")?);
    Ok(document.to_string())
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

fn pairs(table: Option<&Item>) -> impl Iterator<Item = (&str, &Item)> {
    table.and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter)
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
        assert_eq!(for_lab(text, "root").unwrap(), expected);
        assert_eq!(for_lab(expected, "root").unwrap(), expected);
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
            let copy = for_lab(text, "admin").unwrap();
            assert!(copy.contains(expected), "{copy}");
            assert_eq!(for_lab(&copy, "admin").unwrap(), copy);
        }
    }

    #[test]
    fn inline_node_groups_lose_their_real_host_too() {
        let copy = for_lab("nodes = [{ names = \"a\", ssh_host = \"real\" }]", "admin").unwrap();
        assert!(!copy.contains("real"), "{copy}");
    }

    #[test]
    fn interface_names_that_would_mean_something_else_are_refused() {
        for name in ["", "lo", "-a", "a b", "a\\nb", "../a", "e*", "sixteen-letters-"] {
            let error = InterfaceNames::read(&format!("networks.a.interface = \"{name}\"")).unwrap_err();
            assert!(error.is_bad_input(), "{name}");
        }
    }
}
