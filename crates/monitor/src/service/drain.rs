//! Drains a node whose own cable is at fault. It never resumes one.

use std::{collections::HashSet, time::Duration};

use super::{Bell, Service};
use crate::{
    alerts::cluster::OUR_DRAIN,
    api::{Alert, AlertKind, EventKind},
    feed::{Drain, Primary, Slurm},
    lock, now,
    picture::SLURM,
};

/// A fault that many cables show is not theirs. So at most this part of the nodes, or one, is drained by us.
const MOST_SHARE: usize = 10;
const RETRY: Duration = Duration::from_secs(30);

pub fn run(service: &Service, bell: &Bell, mut action: Drain, primary: Option<Primary>) {
    // Slurm's picture lags, so what was drained since it was read is remembered.
    let (mut drained, mut last_drain) = (HashSet::new(), 0.0);
    let (mut told, mut pause) = (HashSet::new(), Duration::ZERO);
    while bell.sleep(std::mem::replace(&mut pause, Duration::from_millis(500))) {
        let (picture, alerts) = (service.picture(), due(service));
        let Some(slurm) = picture.slurm.as_ref().filter(|_| picture.is_fresh(SLURM, now())) else { continue };
        if alerts.is_empty() || primary.as_ref().is_some_and(|is_at_work| is_at_work()) {
            continue;
        }
        let source = picture.source(SLURM, now());
        if source.and_then(|source| Some(source.last_success? - source.duration_seconds?)) > Some(last_drain)
        {
            drained.clear();
        }
        for alert in alerts {
            let before = drained.len();
            let outcome = drain(&alert, slurm, &mut drained, &mut action);
            if drained.len() > before {
                last_drain = now();
            }
            if outcome.is_err() {
                pause = RETRY;
            }
            service.amend(Vec::new(), |book, now| match outcome {
                Ok(nodes) => {
                    book.mark_drained(&alert.key);
                    for node in nodes {
                        book.note_about(
                            &alert,
                            EventKind::Drained,
                            format!("drained {node}: {}", alert.summary),
                            now,
                        );
                    }
                }
                Err(error) if told.insert(alert.id) => book.note_about(&alert, EventKind::Failed, error, now),
                Err(_) => {}
            });
        }
    }
}

fn due(service: &Service) -> Vec<Alert> {
    use AlertKind::*;
    let book = lock(&service.0.book);
    let alerts = book.entries().filter(|entry| !entry.drained).map(|entry| &entry.alert);
    let of_cables =
        alerts.filter(|alert| matches!(alert.kind, LinkDown | LinkFlapping | LinkErrors | LinkDegraded));
    of_cables.filter(|alert| alert.silenced_by.is_none() && !alert.nodes.is_empty()).cloned().collect()
}

/// Returns the nodes that it drained. Another's reason for a drain is left as it is.
fn drain(
    alert: &Alert,
    slurm: &Slurm,
    drained: &mut HashSet<String>,
    action: &mut Drain,
) -> Result<Vec<String>, String> {
    let ours = slurm.nodes.iter().filter(|node| node.is_drained() && !drained.contains(&node.name));
    let ours =
        ours.filter(|node| node.reason.as_ref().is_some_and(|reason| reason.starts_with(OUR_DRAIN))).count();
    let at_fault = slurm
        .nodes
        .iter()
        .filter(|node| alert.nodes.iter().any(|name| name.eq_ignore_ascii_case(&node.name)));
    let mut done = Vec::new();
    for node in at_fault.filter(|node| !node.is_drained() && !node.is_down()) {
        let name = &node.name;
        if drained.contains(name) {
            continue;
        }
        if ours + drained.len() >= (slurm.nodes.len() / MOST_SHARE).max(1) {
            return Err(format!(
                "{name} is not drained, since alerts have drained a tenth of the nodes already"
            ));
        }
        action(name, &alert.summary).map_err(|error| format!("cannot drain {name}: {error}"))?;
        drained.insert(name.clone());
        done.push(name.clone());
    }
    Ok(done)
}
