use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
    http::StatusCode,
};

use super::{Answer, ApiQuery, Refusal};
use crate::{Service, api::*, http::reply::LazyJson, service::ChangeError};

pub async fn alerts(
    State(service): State<Service>,
    ApiQuery(query): ApiQuery<AlertQuery>,
) -> Answer<LazyJson> {
    let alerts = if query.resolved == Some(true) {
        let ended = service.resolved_alerts(query.limit.unwrap_or(100)).await;
        LazyJson::array(ended.map_err(Refusal::unavailable)?.into_iter())
    } else {
        let firing = service.status().alerts.clone();
        LazyJson::array(
            (0..firing.len()).take(query.limit.unwrap_or(usize::MAX)).map(move |at| firing[at].clone()),
        )
    };
    Ok(LazyJson::object([("note", LazyJson::value(&PATHS_NOTE)), ("alerts", alerts)]))
}

/// A change waits for the disk.
async fn change<T: Send + 'static>(
    service: &Service,
    work: impl FnOnce(&Service) -> Result<T, ChangeError> + Send + 'static,
) -> Answer<T> {
    service.run_blocking(work).await.map_err(Refusal::unavailable)?.map_err(|error| match error {
        ChangeError::Malformed(why) => Refusal::bad_request(why),
        ChangeError::NotFound(why) => Refusal::not_found(why),
        ChangeError::Conflict(why) => Refusal(StatusCode::CONFLICT, why),
        ChangeError::NotStored(why) => Refusal::unavailable(why),
    })
}

pub async fn accept(State(service): State<Service>, Path(id): Path<String>) -> Answer<StatusCode> {
    change(&service, move |service| service.accept(&id)).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn silences(State(service): State<Service>) -> Json<Silences> {
    Json(Silences { silences: service.status().silences.to_vec() })
}

pub async fn silence(
    State(service): State<Service>,
    asked: Result<Json<NewSilence>, JsonRejection>,
) -> Answer<(StatusCode, Json<Silence>)> {
    let Json(asked) = asked.map_err(|error| match error {
        JsonRejection::MissingJsonContentType(_) => Refusal(error.status(), error.body_text()),
        _ => {
            let text = error.body_text();
            let cause = text.split_once(": ").map_or(text.as_str(), |(_, cause)| cause);
            Refusal::bad_request(format!("that is no silence: {cause}"))
        }
    })?;
    let made = change(&service, |service| service.silence(asked)).await?;
    Ok((StatusCode::CREATED, Json(made)))
}

pub async fn unsilence(State(service): State<Service>, Path(id): Path<String>) -> Answer<StatusCode> {
    change(&service, move |service| service.unsilence(&id)).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn unsilence_alert(State(service): State<Service>, Path(id): Path<String>) -> Answer<StatusCode> {
    change(&service, move |service| service.unsilence_alert(&id)).await.map(|()| StatusCode::NO_CONTENT)
}

pub async fn events(
    State(service): State<Service>,
    ApiQuery(query): ApiQuery<EventQuery>,
) -> Answer<LazyJson> {
    let events = service.events(query).await.map_err(Refusal::unavailable)?;
    Ok(LazyJson::object([("events", LazyJson::array(events.into_iter()))]))
}
