//! Sources, alerts and findings.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Family;
use crate::{
    ClusterStatus, Time,
    api::{Severity, Source, SourceState},
    status::HEALTH,
};

pub fn families(status: &Arc<ClusterStatus>, store_bytes: u64, now: Time) -> Vec<Family> {
    let of_sources = |name: &str, help: &str, value: fn(&Source, Time) -> Option<f64>| {
        let status = status.clone();
        Family::new(format!("beowright_source_{name}"), help, move |lines| {
            status
                .sources(now)
                .for_each(|source| lines.put(&[("source", &source.name)], value(&source, now)));
        })
    };
    let mut families = vec![
        Family::new("beowright_build_info", "The release.", |lines| {
            lines.put(&[("version", env!("CARGO_PKG_VERSION"))], Some(1.0))
        }),
        Family::new("beowright_store_bytes", "The store's size on disk.", move |lines| {
            lines.series().integer(store_bytes)
        }),
        of_sources(
            "up",
            "Whether the source's data is current. If not, its series are absent.",
            |source, _| {
                (source.state != SourceState::Starting).then_some(f64::from(source.state == SourceState::Ok))
            },
        ),
        of_sources("age_seconds", "The age of the last sweep that worked.", |source, now| {
            source.interval_seconds.and(Some((now - source.last_success?).max(0.0)))
        }),
        of_sources("last_success_timestamp_seconds", "When it last worked.", |source, _| source.last_success),
        of_sources("duration_seconds", "How long that took.", |source, _| source.duration_seconds),
        of_sources("successes_total", "Sweeps or deliveries that worked.", |source, _| {
            Some(source.successes as f64)
        }),
        of_sources("failures_total", "Those that failed.", |source, _| Some(source.failures as f64)),
    ];
    families.extend(alerts(status));
    families.extend(findings(status, now));
    families
}

fn alerts(status: &ClusterStatus) -> [Family; 2] {
    let (counted, listed) = (status.alerts.clone(), status.alerts.clone());
    let word = |is_silenced: bool| if is_silenced { "true" } else { "false" };
    [
        Family::new("beowright_alerts", "Alerts that fire.", move |lines| {
            let mut counts = BTreeMap::<_, f64>::new();
            counted.iter().for_each(|alert| {
                *counts.entry((alert.kind, alert.severity, alert.silenced_by.is_some())).or_default() += 1.0
            });
            for ((kind, severity, is_silenced), count) in counts {
                lines.put(
                    &[("kind", kind.name()), ("severity", severity.name()), ("silenced", word(is_silenced))],
                    Some(count),
                );
            }
        }),
        Family::new("beowright_alert_firing", "Each alert that fires.", move |lines| {
            for alert in listed.iter() {
                let series = lines
                    .series()
                    .number("id", alert.id)
                    .label("kind", alert.kind.name())
                    .label("severity", alert.severity.name());
                series
                    .label("subject", &alert.subject)
                    .label("silenced", word(alert.silenced_by.is_some()))
                    .integer(1);
            }
        }),
    ]
}

fn findings(status: &ClusterStatus, now: Time) -> [Family; 2] {
    let sources = status.subnets.iter().map(|subnet| subnet.source.as_str()).chain([HEALTH]);
    let sources: Vec<_> = sources.filter(|source| status.is_fresh(source, now)).map(str::to_owned).collect();
    let mut findings = status.findings();
    findings.retain(|finding| sources.contains(&finding.source));
    let distinct: BTreeSet<_> = findings
        .iter()
        .map(|finding| {
            (finding.source.clone(), finding.rule.clone(), finding.severity, nodeset::fold(&finding.nodes))
        })
        .collect();
    [
        Family::new("beowright_findings", "Findings of the checks.", move |lines| {
            for (source, severity) in sources.iter().flat_map(|source| {
                [Severity::Error, Severity::Warning, Severity::Info].map(|severity| (source, severity))
            }) {
                let count = findings
                    .iter()
                    .filter(|finding| finding.source == *source && finding.severity == severity)
                    .count();
                lines.put(&[("source", source), ("severity", severity.name())], Some(count as f64));
            }
        }),
        Family::new(
            "beowright_finding",
            "Each rule that has found something, with the nodes at fault.",
            move |lines| {
                for (source, rule, severity, nodes) in &distinct {
                    lines.put(
                        &[
                            ("source", source),
                            ("rule", rule),
                            ("severity", severity.name()),
                            ("nodes", nodes),
                        ],
                        Some(1.0),
                    );
                }
            },
        ),
    ]
}
