use serde_json::json;
use spec::OneOff;
use text::words::counted;

use super::{Done, Loaded};
use crate::{
    cli::{CopyArgs, Global},
    output::{self, Ending, PLAIN, paint},
    show, terminal,
};

pub fn copy(global: &Global, asked: &CopyArgs) -> Done {
    let loaded = Loaded::new(global)?;
    let (mode, owner) = (asked.mode.as_deref(), asked.owner.as_deref());
    let one_off = OneOff { source: &asked.source, target: &asked.dest, mode, owner };
    let copied = operate::copy(&loaded.cluster, &loaded.selection, &one_off, &terminal::access(global)?)?;
    if global.json {
        output::print_json(
            &json!({ "nodes": copied.nodes, "changes": copied.changes, "failures": copied.failures }),
        );
    } else {
        let mut by_node = std::collections::HashMap::<_, Vec<_>>::new();
        copied
            .changes
            .iter()
            .for_each(|made| by_node.entry(&made.node).or_default().push(&made.change.resource));
        let said = |node| match by_node.get(node).map_or(&[][..], Vec::as_slice) {
            [] => "it was there already".to_owned(),
            [only] => format!("wrote {only}"),
            many => format!("wrote {}", counted(many.len(), "path")),
        };
        for group in connection::fold(copied.nodes.iter().map(|node| (node, said(node)))) {
            output::print(&paint(PLAIN, &format!("{}: {}\n", group.nodes, group.what)));
        }
    }
    show::failures(&copied.failures);
    Ok(Ending::fine_if(copied.failures.is_empty()))
}
