//! `[infiniband]`, and the `link` of a group of nodes.

use std::path::{Path, PathBuf};

use model::Rate;

use crate::{
    Infiniband, NodeLink,
    fault::{Fault, Faults},
    field::{Field, Table, Text},
    values,
};

pub fn read(root: &Table, file: &Path) -> Result<Infiniband, Faults> {
    let Some(table) = root.optional("infiniband", Field::table)? else { return Ok(Infiniband::default()) };
    let mut faults = Faults::default();
    let [link, switch_link] =
        ["link", "switch_link"].map(|key| faults.keep(table.optional(key, |field| rate(&field.text()?))));
    let [node_name_map, topology_conf] = ["node_name_map", "topology_conf"]
        .map(|key| faults.keep(table.optional(key, |field| path(field, file))));
    let agrees = faults.keep(table.optional("topology_conf", |field| check_plugin(root, field)));
    let assemble = || {
        agrees?;
        Some(Infiniband {
            link: link?,
            switch_link: switch_link?.or(link?),
            node_name_map: node_name_map?,
            topology_conf: topology_conf?,
            topology: None,
        })
    };
    assemble().ok_or(faults)
}

pub fn node_link(group: &Table) -> Result<NodeLink, Fault> {
    Ok(match group.optional("link", Field::text)? {
        None => NodeLink::Usual,
        Some(text) if text.value == "none" => NodeLink::Absent,
        Some(text) => NodeLink::Own(rate(&text)?),
    })
}

fn rate(text: &Text) -> Result<Rate, Fault> {
    text.value.parse().map_err(|why| {
        text.malformed(
            format!("{} is not a link's width and speed", text.quoted()),
            format!("write both, as in \"4x HDR\"; {why}"),
        )
    })
}

fn path(field: &Field, file: &Path) -> Result<PathBuf, Fault> {
    let text = field.text()?;
    if text.value.is_empty() {
        return Err(Fault::new(
            &text.span,
            format!("{} is empty", field.key.quoted()),
            "name a file, or remove the key",
        ));
    }
    values::local_path(&text, file)
}

fn check_plugin(root: &Table, topology_conf: &Field) -> Result<(), Fault> {
    // What is malformed on the way there is reported by the section that it belongs to.
    let options =
        root.get("slurm").and_then(|slurm| slurm.table().ok()?.fields_of("options").ok()).unwrap_or_default();
    let is_another = |option: &&Field| {
        option.key.value.eq_ignore_ascii_case("TopologyPlugin")
            && option.text().is_ok_and(|text| text.value != "topology/tree")
    };
    options.iter().find(is_another).map_or(Ok(()), |option| {
        let message = "this `TopologyPlugin` contradicts `topology_conf`, which is for topology/tree";
        Err(Fault::new(&option.key.span, message, "remove one of the two").against(&topology_conf.span()))
    })
}
