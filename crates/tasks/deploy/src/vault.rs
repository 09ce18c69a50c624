//! Takes the secrets out of the journal of a node that leaves. The controller keeps them, so that `undo` can
//! bring the node back.

use std::collections::HashSet;

use connection::{Connection, Error, ledger};
use nodeset::NodeName;
use plan::derived::munge::KEPT_KEY;
use protocol::{
    Bytes, STATE_DIR,
    backup::{RemoveCopies, Shelf},
    secrets::{SwapSecrets, is_stand_in, stand_in},
    wire::Put,
};
use serde::{Deserialize, Serialize};

pub const FILE: &str = "cluster/withdrawn.json";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Vault {
    secrets: Vec<Withdrawn>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Withdrawn {
    /// Random, so that a vault that was lost and begun anew never answers for an old stand-in.
    number: u64,
    content: Bytes,
}

impl Vault {
    fn load(connection: &Connection) -> Result<Self, Error> {
        Ok(ledger::load(connection, format!("{STATE_DIR}/{FILE}"))?.unwrap_or_default())
    }

    fn stand_in_for(&mut self, secret: &Bytes) -> Result<Bytes, Error> {
        if let Some(known) = self.secrets.iter().find(|known| known.content == *secret) {
            return Ok(stand_in(known.number));
        }
        let number =
            getrandom::u64().map_err(|error| Error::failed(format!("cannot draw a number: {error}")))?;
        self.secrets.push(Withdrawn { number, content: secret.clone() });
        Ok(stand_in(number))
    }

    fn secret_behind(&self, found: &Bytes) -> Option<Bytes> {
        self.secrets.iter().find(|known| stand_in(known.number) == *found).map(|known| known.content.clone())
    }
}

fn list(connection: &mut Connection, nodes: &[NodeName]) -> Vec<(NodeName, Vec<Bytes>)> {
    connection.ask_each(nodes.iter().map(|node| (node.clone(), SwapSecrets::default())))
}

/// Returns the nodes whose records hold no secret any more. A node is sent none that it did not have.
pub fn withdraw(connection: &mut Connection, nodes: &[NodeName]) -> Result<HashSet<NodeName>, Error> {
    let (mut vault, mut calls) = (Vault::load(connection)?, Vec::new());
    let known = vault.secrets.len();
    for (node, found) in list(connection, nodes) {
        let secrets = found.into_iter().filter(|content| !is_stand_in(content));
        let pairs = secrets.map(|secret| Ok((secret.clone(), vault.stand_in_for(&secret)?)));
        calls.push((node, SwapSecrets { pairs: pairs.collect::<Result<_, Error>>()? }));
    }
    if vault.secrets.len() > known {
        ledger::store(connection, FILE.to_owned(), &vault)?;
    }
    // It may have been a controller once.
    let head = connection.controller.clone();
    for name in [KEPT_KEY, FILE] {
        let others = nodes.iter().filter(|node| **node != head);
        connection.ask_each(others.map(|node| (node.clone(), Put { name: name.to_owned(), content: None })));
    }
    // The copies of the controller hold every secret.
    connection.ask_each(nodes.iter().map(|node| (node.clone(), RemoveCopies::Of(Shelf::ALL.into()))));
    let answers = connection.ask_each(calls).into_iter();
    Ok(answers
        .filter(|(_, left)| left.iter().all(|content| is_stand_in(content)))
        .map(|(node, _)| node)
        .collect())
}

/// Before an undo. Each node gets only what was taken from it.
pub fn give_back(connection: &mut Connection, nodes: &[NodeName]) -> Result<(), Error> {
    let vault = Vault::load(connection)?;
    if vault.secrets.is_empty() {
        return Ok(());
    }
    let calls = list(connection, nodes).into_iter().filter_map(|(node, found)| {
        let pairs = found.into_iter().filter_map(|found| Some((found.clone(), vault.secret_behind(&found)?)));
        Some((node, SwapSecrets { pairs: pairs.collect() })).filter(|(_, call)| !call.pairs.is_empty())
    });
    let calls: Vec<_> = calls.collect();
    connection.ask_each(calls);
    Ok(())
}

/// Once there is no run left to undo.
pub fn discard(connection: &Connection) -> Result<(), Error> {
    connection.ask_controller(Put { name: FILE.to_owned(), content: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_answers_only_for_its_own_stand_ins() {
        let mut vault: Vault =
            protocol::stored::decode(1, include_bytes!("../tests/formats/withdrawn-1.json")).unwrap();
        let known = Bytes::from(vec![255, 0, 1, 2]);
        assert_eq!(vault.stand_in_for(&known).unwrap(), stand_in(u64::MAX));
        let new = vault.stand_in_for(&"another".into()).unwrap();
        let behind = [stand_in(u64::MAX), new, stand_in(7)].map(|found| vault.secret_behind(&found));
        assert_eq!(behind, [Some(known), Some("another".into()), None]);
    }
}
