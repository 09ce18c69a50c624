use axum::{
    Json,
    extract::{Path, State, rejection::JsonRejection},
    http::StatusCode,
};

use super::{Answer, Asked, Refusal};
use crate::{Service, alerts::check_silence, api::*, http::reply::LazyJson};

const MOST_SILENCES: usize = 1000;

pub async fn alerts(State(service): State<Service>, Asked(query): Asked<AlertQuery>) -> Answer<LazyJson> {
    let alerts = if query.resolved == Some(true) {
        let ended = service.resolved_alerts(query.limit.unwrap_or(100)).await;
        LazyJson::array(ended.map_err(Refusal::unavailable)?.into_iter())
    } else {
        let firing = service.picture().alerts.clone();
        LazyJson::array(
            (0..firing.len()).take(query.limit.unwrap_or(usize::MAX)).map(move |at| firing[at].clone()),
        )
    };
    Ok(LazyJson::object([("note", LazyJson::value(&PATHS_NOTE)), ("alerts", alerts)]))
}

pub async fn accept(State(service): State<Service>, Path(id): Path<String>) -> Answer<StatusCode> {
    let alert = service.picture().alerts.iter().find(|alert| Ok(alert.id) == id.parse()).cloned();
    let alert = alert.ok_or_else(|| Refusal::not_found("no alert of that id fires"))?;
    if !alert.acceptable {
        let error = "only a link or a switch that has gone can be accepted; silence this one";
        return Err(Refusal(StatusCode::CONFLICT, error.to_owned()));
    }
    service.aside(move |service| service.accept(&alert)).await.map_err(Refusal::unavailable)?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn silences(State(service): State<Service>) -> Json<Silences> {
    Json(Silences { silences: service.picture().silences.to_vec() })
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
    check_silence(&asked, service.settings().cluster.as_deref()).map_err(Refusal::bad_request)?;
    if service.picture().silences.len() >= MOST_SILENCES {
        return Err(Refusal(
            StatusCode::CONFLICT,
            format!("there are {MOST_SILENCES} silences already; end some"),
        ));
    }
    let made = service.aside(|service| service.amend(Vec::new(), |book, now| book.silence(asked, now))).await;
    Ok((StatusCode::CREATED, Json(made.map_err(Refusal::unavailable)?)))
}

pub async fn unsilence(State(service): State<Service>, Path(id): Path<String>) -> Answer<StatusCode> {
    let unsilence = move |service: &Service| {
        id.parse().is_ok_and(|id| service.amend(Vec::new(), |book, now| book.unsilence(id, now)))
    };
    let was_there = service.aside(unsilence).await.map_err(Refusal::unavailable)?;
    was_there
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| Refusal::not_found("there is no silence of that id"))
}

pub async fn events(State(service): State<Service>, Asked(query): Asked<EventQuery>) -> Answer<LazyJson> {
    let events = service.events(query).await.map_err(Refusal::unavailable)?;
    Ok(LazyJson::object([("events", LazyJson::array(events.into_iter()))]))
}
