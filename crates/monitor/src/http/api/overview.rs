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
    Service, Time,
    api::{Health, HistoryQuery, Overview, Severity, SourceState, Trends},
    now,
};

const ALERTS_SHOWN: usize = 100;
const PULSE: Duration = Duration::from_secs(10);
/// Changes that come together are told together.
const LULL: Duration = Duration::from_millis(100);

pub async fn overview(State(service): State<Service>) -> Json<Overview> {
    let (picture, time) = (service.picture(), now());
    let sources: Vec<_> = picture.sources(time).collect();
    let unknown = sources.iter().any(|source| source.state != SourceState::Ok).then_some(Health::Unknown);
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
        findings: picture.findings().iter().filter(|finding| finding.severity != Severity::Info).count(),
        sources,
        subnets: picture.subnets.iter().map(|subnet| subnet.summary()).collect(),
        slurm: picture.slurm.as_ref().map(|slurm| slurm.summary()),
        gpus: picture.gpus.as_ref().map(|gpus| gpus.summary()),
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

pub async fn trends(
    State(service): State<Service>,
    Asked(query): Asked<HistoryQuery>,
) -> Answer<Json<Trends>> {
    let mut trends = service.trends(since(&query)).await.map_err(Refusal::unavailable)?;
    let is_wanted = |subnet: &str| query.subnet.as_ref().is_none_or(|wanted| wanted == subnet);
    trends.retain(|trend| trend.name.split_once(':').is_none_or(|(_, subnet)| is_wanted(subnet)));
    Ok(Json(Trends { trends }))
}
