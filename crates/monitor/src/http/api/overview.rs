use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Sse, sse},
};
use futures_util::stream;
use tokio::time::{sleep, timeout};

use super::{Answer, Asked, Refusal};
use crate::{
    Picture, Service, Time,
    api::{Dated, Health, HistoryQuery, Overview, Seen, Severity, SourceState, Trend, Trends},
    now,
    picture::{GPUS, SLURM},
    watch::source_name,
};

const ALERTS_SHOWN: usize = 100;
const PULSE: Duration = Duration::from_secs(10);
/// Changes that come together are told together.
const LULL: Duration = Duration::from_millis(100);

pub async fn overview(State(service): State<Service>) -> Json<Overview> {
    let (picture, time) = (service.picture(), now());
    let sources: Vec<_> = picture.sources(time).collect();
    let is_partial =
        service.withholds_nodes() || sources.iter().any(|source| source.state != SourceState::Ok);
    let unknown = is_partial.then_some(Health::Unknown);
    Json(Overview {
        name: picture.name.clone(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        time,
        health: picture
            .alerts
            .iter()
            .map(|alert| alert.severity.health())
            .chain(unknown)
            .min()
            .unwrap_or(Health::Ok),
        alerts: picture.alerts.iter().take(ALERTS_SHOWN).cloned().collect(),
        alerts_firing: picture.alerts.len(),
        alerts_silenced: picture.alerts.iter().filter(|alert| alert.silenced_by.is_some()).count(),
        jobs_ended: picture.ended_jobs(),
        findings: picture.findings().iter().filter(|finding| finding.severity != Severity::Info).count(),
        sources,
        subnets: picture
            .subnets
            .iter()
            .map(|subnet| picture.dated(subnet.summary(), &subnet.source, time))
            .collect(),
        slurm: picture.slurm.as_ref().map(|slurm| picture.dated(slurm.summary(), SLURM, time)),
        gpus: picture.gpus.as_ref().map(|gpus| picture.dated(gpus.summary(), GPUS, time)),
    })
}

pub async fn live(State(service): State<Service>) -> impl IntoResponse {
    let updates = stream::unfold((service.subscribe(), true), |(mut pictures, is_first)| async move {
        if !is_first && timeout(PULSE, pictures.changed()).await.is_ok() {
            sleep(LULL).await;
        }
        let update = pictures.borrow_and_update().update;
        Some((Ok::<_, Infallible>(sse::Event::default().json_data(update).ok()?), (pictures, false)))
    });
    // nginx would hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(updates))
}

pub fn since(query: &HistoryQuery) -> Time {
    now() - f64::from(query.seconds.unwrap_or(3600))
}

/// The source of a trend, and whether that gave its value when it was last read.
fn origin(picture: &Picture, trend: &str) -> (String, bool) {
    match trend.split_once(':') {
        Some((_, name)) => (
            source_name(name),
            picture.subnet(name).is_some_and(|subnet| subnet.bytes_per_second().is_some()),
        ),
        None if trend == "gpu_utilization" => {
            (GPUS.to_owned(), picture.gpus.as_ref().is_some_and(|gpus| gpus.summary().utilization.is_some()))
        }
        None => (SLURM.to_owned(), true),
    }
}

fn interval_of(picture: &Picture, trend: &str) -> f64 {
    let source = picture.source(&origin(picture, trend).0, now());
    let times = source.into_iter().flat_map(|source| [source.interval_seconds, source.duration_seconds]);
    times.flatten().reduce(f64::max).unwrap_or(f64::INFINITY)
}

fn dated(picture: &Picture, value: Trend) -> Dated<Trend> {
    let ((source, is_known), last) =
        (origin(picture, &value.name), value.points.last().map(|&(time, _)| time));
    let seen = picture.seen(&source, now());
    // A full store takes no points.
    let reach =
        last.map(|time| time + f64::from(value.step_seconds) + 2.0 * interval_of(picture, &value.name));
    let holds = is_known && seen.is_now() && reach >= seen.at();
    Dated { value, seen: if holds { seen } else { Seen::earlier(last) } }
}

pub async fn trends(
    State(service): State<Service>,
    Asked(query): Asked<HistoryQuery>,
) -> Answer<Json<Trends>> {
    let (picture, for_store) = (service.picture(), service.picture());
    let trends = service.trends(since(&query), move |name| interval_of(&for_store, name)).await;
    let mut trends = trends.map_err(Refusal::unavailable)?;
    let is_wanted = |subnet: &str| query.subnet.as_ref().is_none_or(|wanted| wanted == subnet);
    trends.retain(|trend| trend.name.split_once(':').is_none_or(|(_, subnet)| is_wanted(subnet)));
    Ok(Json(Trends { trends: trends.into_iter().map(|trend| dated(&picture, trend)).collect() }))
}
