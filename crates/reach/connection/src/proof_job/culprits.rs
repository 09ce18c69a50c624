//! One sick node fails a job for all, so the nodes of a failed job are halved until it stands alone.

use std::time::{Duration, Instant};

use nodeset::NodeName;

use super::Verdict;

/// Where the search ended: at one node, or at several whose halves each pass.
pub struct Suspects<'n> {
    pub nodes: &'n [NodeName],
    /// A single node is tried once more, since it is blamed only for a failure that repeats.
    pub verdict: Verdict,
}

/// The job on all of `nodes` has failed for `why`. After `limit` no more halves are tried.
pub fn find_culprits<'n, E>(
    nodes: &'n [NodeName],
    why: &str,
    limit: Duration,
    mut run: impl FnMut(&[NodeName]) -> Result<Verdict, E>,
) -> Result<Vec<Suspects<'n>>, E> {
    let deadline = Instant::now() + limit;
    let (mut failed, mut found) = (vec![(nodes, why.to_owned())], Vec::new());
    while let Some((nodes, why)) = failed.pop() {
        if nodes.len() < 2 {
            found.push(Suspects { nodes, verdict: run(nodes)? });
            continue;
        }
        let before = failed.len();
        for half in nodes.chunks(nodes.len().div_ceil(2)).rev() {
            if Instant::now() < deadline
                && let Verdict::Failed(why) = run(half)?
            {
                failed.push((half, why));
            }
        }
        if failed.len() == before {
            found.push(Suspects { nodes, verdict: Verdict::Failed(why) });
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the nodes a to e, those that the search blames.
    fn blamed(mut fails: impl FnMut(&str) -> bool) -> Vec<String> {
        let nodes = ["a", "b", "c", "d", "e"].map(|name| name.parse().unwrap());
        let names = |nodes: &[NodeName]| nodes.iter().map(NodeName::as_str).collect::<String>();
        let run = |nodes: &[NodeName]| {
            Ok::<_, ()>(if fails(&names(nodes)) { Verdict::Failed(String::new()) } else { Verdict::Passed })
        };
        let found = find_culprits(&nodes, "", Duration::from_secs(600), run).unwrap();
        let failed = found.iter().filter(|suspects| matches!(suspects.verdict, Verdict::Failed(_)));
        failed.map(|suspects| names(suspects.nodes)).collect()
    }

    #[test]
    fn the_search_ends_at_each_sick_node_or_at_nodes_that_fail_only_together() {
        assert_eq!(blamed(|nodes| nodes.contains(['b', 'e'])), ["b", "e"]);
        assert_eq!(blamed(|nodes| nodes.contains("de")), ["de"]);
        let mut first = true;
        assert_eq!(blamed(|nodes| nodes == "de" || nodes == "e" && std::mem::take(&mut first)), [""; 0]);
    }
}
