//! Drains a node whose own cable is at fault. It never resumes one.

use std::{collections::HashSet, time::Duration};

use super::{Service, Wakeup};
use crate::{
    api::{Alert, AlertKind, EventKind},
    feed::{Drain, Duty, Primary, Slurm},
    lock, now,
    status::SLURM,
};

const RETRY: Duration = Duration::from_secs(30);

pub fn run(service: &Service, wakeup: &Wakeup, mut action: Drain, primary: Option<Primary>) {
    let (mut told, mut pause) = (HashSet::new(), Duration::ZERO);
    while wakeup.sleep(std::mem::replace(&mut pause, Duration::from_millis(500))) {
        let (status, alerts) = (service.status(), due(service));
        let Some(slurm) = status.slurm.as_ref().filter(|_| status.is_fresh(SLURM, now())) else { continue };
        if alerts.is_empty() || primary.as_ref().is_some_and(|performs| performs(Duty::Drain)) {
            continue;
        }
        for alert in alerts {
            let outcome = drain(&alert, slurm, &mut action);
            if outcome.is_err() {
                pause = RETRY;
            }
            service.update_alerts(Vec::new(), |alert_log, now| match outcome {
                Ok(nodes) => {
                    alert_log.mark_drained(&alert.key);
                    for node in nodes {
                        alert_log.note_about(
                            &alert,
                            EventKind::Drained,
                            format!("drained {node}: {}", alert.summary),
                            now,
                        );
                    }
                }
                Err(error) if told.insert(alert.id) => {
                    alert_log.note_about(&alert, EventKind::Failed, error, now)
                }
                Err(_) => {}
            });
        }
    }
}

fn due(service: &Service) -> Vec<Alert> {
    use AlertKind::*;
    let alert_log = lock(&service.0.alert_log);
    let alerts = alert_log.entries().filter(|entry| !entry.drained).map(|entry| &entry.alert);
    let of_cables =
        alerts.filter(|alert| matches!(alert.kind, LinkDown | LinkFlapping | LinkErrors | LinkDegraded));
    of_cables.filter(|alert| alert.silenced_by.is_none() && !alert.nodes.is_empty()).cloned().collect()
}

/// Returns the nodes that it drained. Another's reason for a drain is left as it is.
fn drain(alert: &Alert, slurm: &Slurm, action: &mut Drain) -> Result<Vec<String>, String> {
    let is_at_fault = |name: &&String| alert.nodes.iter().any(|own| own.eq_ignore_ascii_case(name));
    let mut done = Vec::new();
    for name in slurm.nodes.iter().map(|node| &node.name).filter(is_at_fault) {
        if action(name, &alert.summary).map_err(|error| format!("cannot drain {name}: {error}"))? {
            done.push(name.clone());
        }
    }
    Ok(done)
}
