//! The findings of `check`.

use ops::watch::{Lookout, Way};

use crate::feed::{Health, Unreachable};

pub fn read(way: &Way) -> Result<Health, String> {
    let evidence = Lookout::new(way.clone()).examine()?;
    let mut health = Health { report: checks::cluster::judge(&evidence), ..Health::default() };
    for record in &evidence.nodes {
        let node = record.expected.name.to_string();
        match &record.found {
            Ok(_) => health.examined.push(node),
            Err(absence) => health.unreachable.push(Unreachable { node, reason: absence.cause.clone() }),
        }
    }
    // That says more of this machine than of the nodes.
    if let Some(Err(absence)) = evidence.nodes.first().map(|record| &record.found)
        && health.examined.is_empty()
    {
        let first = &health.unreachable[0].node;
        return Err(format!("no node can be examined. {first}: {}\n  next: {}", absence.cause, absence.next));
    }
    Ok(health)
}
