//! `/app/events` and `/app/alarms`.

use axum::{
    Json,
    extract::{Path, State},
};
use fabric::{End, Node};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    names::{self, ABSENT, UfmSeverity},
    query::Parameters,
    schemas::{AlarmFilter, EventFilter, List},
};
use crate::{
    ClusterStatus, Service,
    api::{Alert, AlertKind, Event, EventKind, EventQuery, PortRef},
    http::{
        openapi::Id,
        reply::{LazyJson, Refusal},
    },
    now,
};

/// Lists and filters reach this far back.
const MOST_EVENTS: usize = 10_000;

#[derive(Clone, Serialize, JsonSchema)]
pub struct UfmEvent {
    /// Rises, also across restarts.
    id: u64,
    /// Such as `link-down` or `link-down resolved`.
    name: String,
    /// Of its object: `IBPort`, `Switch`, `Computer` or `Site`.
    r#type: &'static str,
    /// UFM's code for an external event of this severity.
    event_type: String,
    severity: UfmSeverity,
    timestamp: String,
    category: &'static str,
    /// A port's name, a switch's GUID, a node's name, or `default`.
    object_name: String,
    object_path: String,
    description: String,
    counter: &'static str,
    write_to_syslog: bool,
}

/// An alert that fires.
#[derive(Clone, Serialize, JsonSchema)]
pub struct UfmAlarm {
    id: u64,
    name: &'static str,
    /// As an event's `event_type`.
    r#type: u16,
    event_type: u16,
    event_count: u8,
    /// Seconds since it fired.
    duration: u64,
    severity: UfmSeverity,
    timestamp: String,
    summary: String,
    reason: String,
    related_object_name: String,
    related_object_path: String,
}

/// Our alerts are not UFM's own, so they take the codes that it keeps for events from outside.
fn code(severity: UfmSeverity) -> u16 {
    match severity {
        UfmSeverity::Info => 551,
        UfmSeverity::Warning => 553,
        UfmSeverity::Critical => 554,
    }
}

fn category(kind: Option<AlertKind>) -> &'static str {
    use AlertKind::*;
    match kind {
        Some(SwitchDown | LinkDown | TopologyChanged) => "Fabric Topology",
        Some(LinkFlapping | LinkErrors | LinkDegraded | PortUnusual | GpuLost | GpuError) => "Hardware",
        Some(SmLost | SmChanged | Finding) => "Fabric Notification",
        _ => "Maintenance",
    }
}

/// Its type and its name.
fn object(kind: Option<AlertKind>, port: Option<&PortRef>, subject: &str) -> (&'static str, String) {
    match (kind, port) {
        (Some(AlertKind::SwitchDown), Some(port)) => ("Switch", names::guid(port.guid)),
        (
            Some(AlertKind::NodeDown | AlertKind::NodeDrained | AlertKind::GpuLost | AlertKind::GpuError),
            _,
        ) => ("Computer", subject.to_owned()),
        (_, Some(&PortRef { guid, port, .. })) => ("IBPort", names::port(End { guid, port })),
        (_, None) => ("Site", "default".to_owned()),
    }
}

fn describe_event(event: &Event) -> UfmEvent {
    let is_trouble = matches!(event.kind, EventKind::Fired | EventKind::Failed);
    let severity = if is_trouble { event.severity.health().into() } else { UfmSeverity::Info };
    let what = format!("{:?}", event.kind).to_lowercase();
    let (r#type, object_name) = object(event.alert_kind, event.port.as_ref(), &event.subject);
    UfmEvent {
        id: event.id,
        name: match event.alert_kind {
            Some(kind) if event.kind == EventKind::Fired => kind.name().to_owned(),
            Some(kind) => format!("{} {what}", kind.name()),
            None => what,
        },
        r#type,
        event_type: code(severity).to_string(),
        severity,
        timestamp: names::timestamp(event.time),
        category: category(event.alert_kind),
        object_name,
        object_path: event.subject.clone(),
        description: event.message.clone(),
        counter: ABSENT,
        write_to_syslog: false,
    }
}

fn describe_alarm(alert: &Alert) -> UfmAlarm {
    let severity = alert.severity.health().into();
    UfmAlarm {
        id: alert.id,
        name: alert.kind.name(),
        r#type: code(severity),
        event_type: code(severity),
        event_count: 1,
        duration: (now() - alert.started) as u64,
        severity,
        timestamp: names::timestamp(alert.started),
        summary: alert.summary.clone(),
        reason: if alert.details.is_empty() { alert.summary.clone() } else { alert.details.join("; ") },
        related_object_name: object(Some(alert.kind), alert.ports.first(), &alert.subject).1,
        related_object_path: alert.subject.clone(),
    }
}

/// Those of UFM's built-in groups that hold the event's device.
fn groups(status: &ClusterStatus, event: &Event, described: &UfmEvent) -> &'static [&'static str] {
    let guid = event.port.as_ref().map(|port| port.guid);
    let node = guid.and_then(|guid| status.subnets.iter().find_map(|subnet| subnet.layout.known.node(guid)));
    match node.map(Node::is_switch) {
        Some(true) => &["Devices", "Switches"],
        None if described.r#type != "Computer" => &[],
        _ => &["Devices", "Servers"],
    }
}

/// The newest that fit, oldest first.
pub async fn events(
    State(service): State<Service>,
    parameters: Parameters<EventFilter>,
) -> Result<LazyJson<List<UfmEvent>>, Refusal> {
    const FILTERS: [&str; 5] = ["object_name", "type", "category", "severity", "group"];
    let limit = parameters.number("limit", 0)?.unwrap_or(MOST_EVENTS).min(MOST_EVENTS);
    let is_filtered = FILTERS.iter().any(|name| parameters.text(name).is_some());
    let query =
        EventQuery { limit: Some(if is_filtered { MOST_EVENTS } else { limit }), ..Default::default() };
    let stored = service.events(query).await.map_err(Refusal::unavailable)?;
    let status = service.status();
    let fitting = stored.iter().filter_map(|stored| {
        let event = describe_event(stored);
        let values: [&[&str]; 5] = [
            &[&event.object_name],
            &[event.r#type, &event.event_type],
            &[event.category],
            &[event.severity.name()],
            groups(&status, stored, &event),
        ];
        let fits = FILTERS.iter().zip(values).all(|(name, values)| parameters.allows(name, values));
        fits.then_some(event)
    });
    let newest: Vec<_> = fitting.take(limit).collect();
    parameters.answer(newest.into_iter().rev(), |_| true, |event| event)
}

pub async fn event(
    State(service): State<Service>,
    Path(Id { id }): Path<Id>,
) -> Result<Json<UfmEvent>, Refusal> {
    let unknown = || Refusal::not_found(format!("there is no event {id:?}"));
    let id: u64 = id.parse().map_err(|_| unknown())?;
    let query = EventQuery { before: Some(id.saturating_add(1)), limit: Some(1), ..Default::default() };
    let stored = service.events(query).await.map_err(Refusal::unavailable)?;
    stored.first().filter(|event| event.id == id).map(describe_event).map(Json).ok_or_else(unknown)
}

pub async fn alarms(
    State(service): State<Service>,
    parameters: Parameters<AlarmFilter>,
) -> Result<LazyJson<List<UfmAlarm>>, Refusal> {
    let status = service.status();
    let is_wanted = |alert: &&Alert| {
        let guids: Vec<_> = alert.ports.iter().map(|port| names::guid(port.guid)).collect();
        parameters.allows("device_id", &guids.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let mut alarms: Vec<_> = status.alerts.iter().filter(is_wanted).map(describe_alarm).collect();
    alarms.sort_by_key(|alarm| alarm.id);
    parameters.answer(alarms.into_iter(), |_| true, |alarm| alarm)
}

pub async fn alarm(
    State(service): State<Service>,
    Path(Id { id }): Path<Id>,
) -> Result<Json<UfmAlarm>, Refusal> {
    let status = service.status();
    let found = status.alerts.iter().find(|alert| id.parse() == Ok(alert.id));
    found.map(describe_alarm).map(Json).ok_or_else(|| Refusal::not_found(format!("no alarm {id:?} stands")))
}
