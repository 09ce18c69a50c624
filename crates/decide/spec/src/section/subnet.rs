//! The keys of `[infiniband]` that the subnet manager carries out: `routing`, `qos` and `partitions`.

use std::collections::HashMap;

use super::nodes::Nodes;
use crate::{
    FabricPartition, QosLevel,
    fault::{Fault, Span},
    field::{Field, Table},
    layout::{LANE_WEIGHTS, PARTITION_KEYS, ROUTING_ENGINES, SERVICE_LEVELS},
    suggest::choose,
    values::Word,
};

const NAME: Word = Word { what: "a name in [infiniband]", punctuation: "-_", max_length: 31 };
/// Adapters have 128 entries in their table of keys, and many switches fewer.
const MAX_PARTITIONS: usize = 120;
/// Each gets a virtual lane beside the default one, and few ports have more than eight.
const MAX_CLASSES: usize = 7;

pub fn routing(field: &Field) -> Result<Vec<String>, Fault> {
    let mut engines: Vec<String> = Vec::new();
    for text in field.texts()? {
        for name in text.value.split(',').map(str::trim) {
            if !ROUTING_ENGINES.contains(&name) {
                let message = format!("`{name}` is not a routing engine that Beowright can set up");
                return Err(text.malformed(message, choose(name, ROUTING_ENGINES)));
            }
            if !engines.iter().any(|known| known == name) {
                engines.push(name.to_owned());
            }
        }
    }
    Ok(engines)
}

/// Refuses a number that an earlier table has.
fn claim(taken: &mut HashMap<u32, Span>, field: &Field, number: u32) -> Result<(), Fault> {
    taken.insert(number, field.span()).map_or(Ok(()), |first| {
        let message = format!("two tables have the same {}", field.key.quoted());
        Err(Fault::new(&field.span(), message, "give each its own, or join them").against(&first))
    })
}

pub fn qos(infiniband: &Table, nodes: &Nodes) -> Result<Vec<QosLevel>, Fault> {
    let (mut levels, mut taken) = (Vec::new(), HashMap::new());
    for field in infiniband.fields_of("qos")? {
        if levels.len() == MAX_CLASSES {
            let message =
                format!("the fabric has more than {MAX_CLASSES} classes of traffic, which is the limit");
            return Err(Fault::new(&field.key.span, message, "a port has no more virtual lanes"));
        }
        let table = field.table()?;
        let name = NAME.check(&field.key)?;
        let level = table.require("service_level", "1")?;
        let service_level = level.number(&SERVICE_LEVELS)?;
        claim(&mut taken, &level, service_level)?;
        let weight = table
            .optional("weight", |field| field.number(&LANE_WEIGHTS))?
            .unwrap_or(QosLevel::DEFAULT_WEIGHT.into());
        let nodes = table.optional("nodes", |field| nodes.set(field))?;
        levels.push(QosLevel { name, service_level: service_level as u8, weight: weight as u8, nodes });
    }
    Ok(levels)
}

pub fn partitions(infiniband: &Table, nodes: &Nodes) -> Result<Vec<FabricPartition>, Fault> {
    let (mut partitions, mut taken) = (Vec::new(), HashMap::new());
    for field in infiniband.fields_of("partitions")? {
        if partitions.len() == MAX_PARTITIONS {
            let message = format!("the fabric has more than {MAX_PARTITIONS} partitions, which is the limit");
            return Err(Fault::new(&field.key.span, message, "a port's table of keys holds no more"));
        }
        let table = field.table()?;
        let name = NAME.check(&field.key)?;
        let written = table.require("pkey", "0x10")?;
        let help =
            "write a number from 0x1 to 0x7fff, without quotes and without the bit 0x8000 of full members";
        let key =
            written.number(&PARTITION_KEYS).map_err(|fault| Fault { help: help.to_owned(), ..fault })?;
        claim(&mut taken, &written, key)?;
        partitions.push(FabricPartition {
            name,
            key: key as u16,
            nodes: table.optional("nodes", |field| nodes.set(field))?,
            limited_nodes: table.optional("limited_nodes", |field| nodes.set(field))?.unwrap_or_default(),
        });
    }
    Ok(partitions)
}
