//! `[infiniband]`.

use std::path::{Path, PathBuf};

use protocol::Rate;

use super::{nodes::Nodes, notes::Notes, subnet};
use crate::{
    Driver, Infiniband,
    fault::{Fault, Faults},
    field::{Field, Table, Text},
    layout::DRIVERS,
    values,
};

pub fn read(root: &Table, file: &Path, nodes: &Nodes, notes: &mut Notes) -> Result<Infiniband, Faults> {
    let Some(table) = root.optional("infiniband", Field::table)? else { return Ok(Infiniband::default()) };
    let mut faults = Faults::default();
    let [link, switch_link] =
        ["link", "switch_link"].map(|key| faults.keep(table.optional(key, |field| rate(&field.text()?))));
    let [node_name_map, topology_conf] = ["node_name_map", "topology_conf"]
        .map(|key| faults.keep(table.optional(key, |field| path(field, file))));
    let agrees = faults.keep(table.optional("topology_conf", |field| check_plugin(root, field)));
    let driver = faults.keep(driver(&table, file));
    let [gpudirect, take_over] =
        ["gpudirect", "take_over"].map(|key| faults.keep(table.optional(key, Field::flag)));
    let routing = faults.keep(table.optional("routing", subnet::routing));
    let qos = faults.keep(subnet::qos(&table, nodes));
    let partitions = faults.keep(subnet::partitions(&table, nodes));
    if !nodes.all.iter().any(|node| node.roles.subnet_manager) {
        let lacks = "node with the role `subnet-manager`";
        notes.unmanaged("[infiniband]", lacks, &table, &["routing", "take_over", "partitions"]);
    }
    let assemble = || {
        agrees?;
        Some(Infiniband {
            link: link?,
            switch_link: switch_link?.or(link?),
            node_name_map: node_name_map?,
            topology_conf: topology_conf?,
            topology: None,
            driver: driver?,
            gpudirect: gpudirect?.unwrap_or(false),
            routing: routing?.unwrap_or_default(),
            take_over: take_over?.unwrap_or(false),
            qos: qos?,
            partitions: partitions?,
        })
    };
    assemble().ok_or(faults)
}

fn driver(table: &Table, file: &Path) -> Result<Option<Driver>, Fault> {
    let archive = table.located("ofed_archive", |field| path(field, file))?;
    let is_ofed = table.optional("driver", |field| field.choice(DRIVERS, [false, true]))?;
    match (is_ofed, archive) {
        (Some(false), Some((_, span))) => {
            let message = "`ofed_archive` contradicts driver = \"distribution\"";
            Err(Fault::new(&span, message, "remove it, or write driver = \"ofed\""))
        }
        (Some(false), None) => Ok(Some(Driver::Distribution)),
        (None, None) => Ok(None),
        (_, archive) => Ok(Some(Driver::Ofed { archive: archive.map(|(path, _)| path) })),
    }
}

pub fn rate(text: &Text) -> Result<Rate, Fault> {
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
