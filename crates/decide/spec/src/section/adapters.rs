//! What a group of nodes says of its adapters: `link`, `rdma_ports` and `port_modes`.

use std::sync::Arc;

use protocol::rdma::{PortMode, PortName};

use super::infiniband::rate;
use crate::{
    Adapters, CardModes, NodeLink,
    fault::Fault,
    field::{Field, Table, Text},
    suggest::choose,
    values::Word,
};

const CARD: Word = Word { what: "an adapter's name or PCI address", punctuation: "-_.:", max_length: 63 };

pub fn link(group: &Table) -> Result<NodeLink, Fault> {
    Ok(match group.optional("link", Field::text)? {
        None => NodeLink::Usual,
        Some(text) if text.value == "none" => NodeLink::Absent,
        Some(text) => NodeLink::Own(rate(&text)?),
    })
}

pub fn read(group: &Table) -> Result<Arc<Adapters>, Fault> {
    Ok(Arc::new(Adapters {
        ports: group.optional("rdma_ports", ports)?.unwrap_or_default(),
        modes: group.optional("port_modes", cards)?.unwrap_or_default(),
    }))
}

fn ports(field: &Field) -> Result<Vec<PortName>, Fault> {
    let mut ports = Vec::new();
    for text in field.texts()? {
        for name in text.value.split(',').map(str::trim) {
            ports.push(name.parse().map_err(|()| {
                let help =
                    r#"write the adapter as `ibstat` names it, and the port's number, as in ["mlx5_0:1"]"#;
                text.malformed(format!("{} is not a port", text.quoted()), help)
            })?);
        }
    }
    ports.sort();
    ports.dedup();
    Ok(ports)
}

fn cards(field: &Field) -> Result<Vec<CardModes>, Fault> {
    match field.table() {
        Ok(table) => table.fields().map(|field| card(Some(CARD.check(&field.key)?), &field)).collect(),
        Err(_) => Ok(vec![card(None, field)?]),
    }
}

fn card(adapter: Option<String>, field: &Field) -> Result<CardModes, Fault> {
    let mode = |text: &Text| {
        let found = PortMode::ALL.into_iter().find(|mode| mode.to_string() == text.value);
        found.ok_or_else(|| {
            text.malformed(
                format!("{} is not a port's mode", text.quoted()),
                choose(text.value, PortMode::NAMES),
            )
        })
    };
    let modes = match field.texts()?.as_slice() {
        [both] => [mode(both)?; 2],
        [first, second] => [mode(first)?, mode(second)?],
        _ => {
            let help = r#"write one for all ports, or those of ports 1 and 2, as in ["ib", "eth"]"#;
            return Err(Fault::new(&field.span(), "a card has one or two modes", help));
        }
    };
    Ok(CardModes { adapter, modes })
}
