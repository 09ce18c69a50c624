//! Whose jobs our own trials are: those of `apply`, `check` and `bench`. Never a person's.

use fleet::Fleet;
use model::{Account, wire::Exec};
use nodeset::NodeName;

/// Every Debian system has it, under one number.
const STAND_IN: &str = "nobody";

/// Our own account, or a stand-in until `apply` has made that on all of `nodes`. They include the one that submits.
pub fn choose<'n>(fleet: &Fleet, nodes: impl IntoIterator<Item = &'n NodeName>) -> &'static str {
    let nodes: std::collections::HashSet<_> = nodes.into_iter().collect();
    let ask = Exec::new(["id", "-u", Account::PROOF], 20);
    let answers = fleet.call_each(nodes.into_iter().map(|node| (node.clone(), ask.clone())));
    // A node that does not answer gets no job.
    let has_it = answers.into_iter().filter_map(|(_, answer)| answer.ok()).all(|output| output.succeeded());
    if has_it { Account::PROOF } else { STAND_IN }
}
