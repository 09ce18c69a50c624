use std::{convert::Infallible, time::Duration};

use aide::transform::TransformOperation;
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response, Sse, sse},
};
use futures_util::stream;
use tokio::time::{sleep, timeout};

use super::{Answer, ApiQuery, Refusal};
use crate::{
    ClusterStatus, Service, Time,
    api::{Dated, Health, HistoryQuery, Overview, Seen, Severity, SourceState, Trend, Trends, Update},
    now,
    status::{GPUS, SLURM},
    watch::source_name,
};

const ALERTS_SHOWN: usize = 100;
const PULSE: Duration = Duration::from_secs(10);
/// Changes that come together are told together.
const LULL: Duration = Duration::from_millis(100);

pub async fn overview(State(service): State<Service>) -> Json<Overview> {
    let (status, time) = (service.status(), now());
    let sources: Vec<_> = status.sources(time).collect();
    let is_partial =
        service.withholds_nodes() || sources.iter().any(|source| source.state != SourceState::Ok);
    let unknown = is_partial.then_some(Health::Unknown);
    Json(Overview {
        name: status.name.clone(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time,
        health: status
            .alerts
            .iter()
            .map(|alert| alert.severity.health())
            .chain(unknown)
            .min()
            .unwrap_or(Health::Ok),
        alerts: status.alerts.iter().take(ALERTS_SHOWN).cloned().collect(),
        alerts_firing: status.alerts.len(),
        alerts_silenced: status.alerts.iter().filter(|alert| alert.silenced_by.is_some()).count(),
        jobs_ended: status.ended_jobs(),
        findings: status.findings().iter().filter(|finding| finding.severity != Severity::Info).count(),
        sources,
        subnets: status
            .subnets
            .iter()
            .map(|subnet| status.dated(subnet.summary(), &subnet.source, time))
            .collect(),
        slurm: status.slurm.as_ref().map(|slurm| status.dated(slurm.summary(), SLURM, time)),
        gpus: status.gpus.as_ref().map(|gpus| status.dated(gpus.summary(), GPUS, time)),
    })
}

pub async fn live(State(service): State<Service>) -> Response {
    let updates = stream::unfold((service.subscribe(), true), |(mut statuses, is_first)| async move {
        if !is_first && timeout(PULSE, statuses.changed()).await.is_ok() {
            sleep(LULL).await;
        }
        let update = statuses.borrow_and_update().update;
        Some((Ok::<_, Infallible>(sse::Event::default().json_data(update).ok()?), (statuses, false)))
    });
    // nginx would hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(updates)).into_response()
}

pub fn describe_live(operation: TransformOperation<'_>) -> TransformOperation<'_> {
    let operation = operation.summary("Server-sent events, each of whose data says what has changed");
    operation.response_with::<200, Json<Update>, _>(|mut response| {
        let content = &mut response.inner().content;
        let json = content.shift_remove("application/json");
        content.extend(json.map(|update| ("text/event-stream".to_owned(), update)));
        response
    })
}

pub fn since(query: &HistoryQuery) -> Time {
    now() - f64::from(query.seconds.unwrap_or(3600))
}

/// The source of a trend, and whether that gave its value when it was last read.
fn origin(status: &ClusterStatus, trend: &str) -> (String, bool) {
    match trend.split_once(':') {
        Some((_, name)) => {
            (source_name(name), status.subnet(name).is_some_and(|subnet| subnet.bytes_per_second().is_some()))
        }
        None if trend == "gpu_utilization" => {
            (GPUS.to_owned(), status.gpus.as_ref().is_some_and(|gpus| gpus.summary().utilization.is_some()))
        }
        None => (SLURM.to_owned(), true),
    }
}

fn interval_of(status: &ClusterStatus, trend: &str) -> f64 {
    let source = status.source(&origin(status, trend).0, now());
    let times = source.into_iter().flat_map(|source| [source.interval_seconds, source.duration_seconds]);
    times.flatten().reduce(f64::max).unwrap_or(f64::INFINITY)
}

fn dated(status: &ClusterStatus, value: Trend) -> Dated<Trend> {
    let ((source, is_known), last) =
        (origin(status, &value.name), value.points.last().map(|&(time, _)| time));
    let seen = status.seen(&source, now());
    // A full store takes no points.
    let reach =
        last.map(|time| time + f64::from(value.step_seconds) + 2.0 * interval_of(status, &value.name));
    let holds = is_known && seen.is_now() && reach >= seen.at();
    Dated { value, seen: if holds { seen } else { Seen::earlier(last) } }
}

pub async fn trends(
    State(service): State<Service>,
    ApiQuery(query): ApiQuery<HistoryQuery>,
) -> Answer<Json<Trends>> {
    let (status, for_store) = (service.status(), service.status());
    let trends = service.trends(since(&query), move |name| interval_of(&for_store, name)).await;
    let mut trends = trends.map_err(Refusal::unavailable)?;
    let is_wanted = |subnet: &str| query.subnet.as_ref().is_none_or(|wanted| wanted == subnet);
    trends.retain(|trend| trend.name.split_once(':').is_none_or(|(_, subnet)| is_wanted(subnet)));
    Ok(Json(Trends { trends: trends.into_iter().map(|trend| dated(&status, trend)).collect() }))
}
