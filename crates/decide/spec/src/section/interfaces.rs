//! Interface names, and which one each network has on a group of nodes.

use std::collections::HashMap;

use super::networks::{self, Networks};
use crate::{
    fault::Fault,
    field::{Table, Text},
    values::Word,
};

const NAME: Word = Word { what: "an interface's name", punctuation: "-_.", max_length: 15 };

pub fn name(text: &Text) -> Result<String, Fault> {
    if text.value == "lo" {
        let help = "name the interface that has the cable; `ip link` on the node lists them";
        return Err(Fault::new(&text.span, "`lo` is the loopback interface", help));
    }
    NAME.check(text)
}

/// The group's own `interfaces`. `joined` are the networks on which it has addresses.
pub fn read(group: &Table, networks: &Networks, joined: &[usize]) -> Result<Vec<(usize, String)>, Fault> {
    let example = || format!("write interfaces = {{ {} = \"eth0\" }}", networks.all[networks.main].name);
    let fields = group.fields_of("interfaces").map_err(|fault| Fault { help: example(), ..fault })?;
    let mut own = Vec::new();
    for field in fields {
        let network = networks::find(&networks.all, &field.key)?;
        if !joined.contains(&network) {
            let message = format!("these nodes have no address on the network {}", field.key.quoted());
            return Err(Fault::new(&field.key.span, message, "add it to `addresses`, or remove it here"));
        }
        own.push((network, name(&field.text()?)?, field.span()));
    }
    let inherited = joined.iter().filter(|&&network| own.iter().all(|(other, ..)| *other != network));
    let inherited = inherited.filter_map(|&network| {
        Some((
            network,
            networks.all[network].interface.as_ref()?,
            networks.interface_spans[network].as_ref()?,
        ))
    });
    let mut taken = HashMap::new();
    for (network, name, span) in
        inherited.chain(own.iter().map(|(network, name, span)| (*network, name, span)))
    {
        if let Some((first, first_span)) = taken.insert(name, (network, span)) {
            let (first, second) = (&networks.all[first].name, &networks.all[network].name);
            let message = format!("the networks `{first}` and `{second}` are both on the interface `{name}`");
            let help = "give each its own; `interfaces` in [[nodes]] names them for one group";
            return Err(Fault::new(span, message, help).against(first_span));
        }
    }
    Ok(own.into_iter().map(|(network, name, _)| (network, name)).collect())
}
