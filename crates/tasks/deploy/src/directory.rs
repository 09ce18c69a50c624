//! Asks the directory before a plan, and keeps a run from taking it away under the admin.

use std::{collections::HashMap, sync::Arc};

use connection::{Connection, Error, NodeChange};
use nodeset::NodeName;
use plan::{Refusal, Roster, directory_query, outside_login};
use protocol::{
    Effect, Facts,
    ldap::{Answer, AskDirectory, SSSD},
};
use spec::Cluster;

type AllFacts = HashMap<NodeName, Arc<Facts>>;

/// The controller asks, since the admin's machine may have no way to the server.
pub fn ask(
    connection: &Connection,
    cluster: &Cluster,
    roster: Option<&Roster>,
    facts: &AllFacts,
) -> Result<Option<Answer>, Error> {
    let Some(directory) = &cluster.directory else { return Ok(None) };
    let logins = facts.values().filter_map(|facts| outside_login(facts).cloned());
    let query = directory_query(cluster, roster, logins);
    connection.ask_controller(AskDirectory { server: directory.server.clone(), query }).map(Some)
}

pub fn lockout(changes: &[NodeChange], facts: &AllFacts) -> Option<Refusal> {
    let stop = Effect::Stops(SSSD.to_owned());
    let stopping = changes.iter().filter(|planned| planned.change.effects.contains(&stop));
    let logins =
        stopping.filter_map(|planned| Some((&planned.node, outside_login(facts.get(&planned.node)?)?)));
    let (nodes, logins): (Vec<_>, Vec<_>) = logins.unzip();
    let cause =
        format!("{}: SSSD would stop, and {} could not log in again", nodeset::fold(nodes), logins.first()?);
    Some(Refusal::new(cause, "run this as a local user, with `user` in [ssh]"))
}
