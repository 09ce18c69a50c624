//! What an undo will leave unlike, which is said before it asks.

use std::collections::{BTreeSet, HashMap, HashSet};

use connection::{Folded, NodeFailure, folded_lines};
use nodeset::NodeName;
use protocol::{Action, Bytes, Change, Problem, ResourceId};

const RESOURCES_NAMED: usize = 5;

/// Slurm needs one `slurm.conf` everywhere. An empty one stands for none, as on a node that has left.
pub fn differing_confs(head: &NodeName, confs: &HashMap<NodeName, Bytes>) -> Option<Problem> {
    let wanted = confs.get(head).filter(|conf| !conf.is_empty());
    let differs = |(_, conf): &(&NodeName, &Bytes)| !conf.is_empty() && Some(*conf) != wanted;
    let others: BTreeSet<_> = confs.iter().filter(differs).map(|(node, _)| node).collect();
    (!others.is_empty()).then(|| {
        Problem::new(
            format!(
                "this undo leaves {} with a different slurm.conf than {head}, and Slurm needs the same \
                 on all nodes",
                nodeset::fold(others)
            ),
            "`beowright apply` afterwards, with the file that you want",
        )
    })
}

/// For the nodes that the run left alone, and that do not answer now.
pub fn unseen_confs(unseen: &[NodeFailure]) -> Option<Problem> {
    let nodes = nodeset::fold(unseen.iter().map(|failed| &failed.node));
    let cause =
        format!("{nodes} could not be looked at, and may have a different slurm.conf after this undo");
    (!unseen.is_empty()).then(|| Problem::new(cause, "`beowright apply` once it answers again"))
}

/// The changes that the controller has on record and a node's journal does not.
pub fn lost_steps(
    made: &[Folded<Change>],
    journalled: &HashMap<NodeName, HashSet<ResourceId>>,
) -> Vec<String> {
    let mut lost = HashMap::<&NodeName, Vec<String>>::new();
    // A restart leaves nothing to take back.
    for Folded { nodes, what } in
        made.iter().filter(|made| !matches!(made.what.action, Action::Restart | Action::Reload))
    {
        for name in nodeset::expand(nodes).unwrap_or_default() {
            if let Some((node, _)) =
                journalled.get_key_value(name.as_str()).filter(|(_, ids)| !ids.contains(&what.resource))
            {
                lost.entry(node).or_default().push(what.resource.to_string());
            }
        }
    }
    let tell = |(node, ids): (&NodeName, Vec<String>)| {
        let rest = ids.len().saturating_sub(RESOURCES_NAMED);
        let rest = if rest > 0 { format!(" and {rest} more") } else { String::new() };
        let named = ids[..ids.len().min(RESOURCES_NAMED)].join(", ");
        (
            node.clone(),
            format!(
                "its journal of this run lacks a step, as when it is cut short, so this stays as it is: {named}{rest}"
            ),
        )
    };
    let mut lines: Vec<_> = lost.into_iter().map(tell).collect();
    lines.sort();
    folded_lines(&lines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str) -> NodeName {
        name.parse().unwrap()
    }

    #[test]
    fn a_node_that_leaves_is_not_unlike_the_others() {
        let confs =
            |texts: [&str; 3]| ["a", "b", "c"].map(node).into_iter().zip(texts.map(Bytes::from)).collect();
        assert_eq!(differing_confs(&node("a"), &confs(["x", "x", ""])), None);
        assert!(differing_confs(&node("a"), &confs(["x", "y", ""])).unwrap().cause.contains("leaves b with"));
        assert!(
            differing_confs(&node("a"), &confs(["", "y", "y"])).unwrap().cause.contains("leaves b,c with")
        );
    }

    #[test]
    fn a_step_that_one_journal_lacks_is_named() {
        let made =
            |resource, action| Folded { nodes: "a,b,off".into(), what: Change::new(resource, action, "") };
        let file = ResourceId::File("/x".into());
        let made = [made(file.clone(), Action::Update), made(ResourceId::service("y"), Action::Restart)];
        let journalled = [(node("a"), [file].into()), (node("b"), HashSet::new())].into();
        assert_eq!(
            lost_steps(&made, &journalled),
            [
                "b: its journal of this run lacks a step, as when it is cut short, so this stays as it is: file /x"
            ]
        );
    }
}
