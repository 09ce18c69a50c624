use aide::{OperationInput, generate::GenContext, openapi::Operation};
use axum::{
    Json,
    extract::{FromRequest, Path, Request, State, rejection::JsonRejection},
    http::StatusCode,
    response::NoContent,
};

use super::{Answer, ApiQuery, Refusal};
use crate::{
    Service,
    api::*,
    http::{
        openapi::{Id, describe_input},
        reply::LazyJson,
    },
    service::ChangeError,
};

pub async fn alerts(
    State(service): State<Service>,
    ApiQuery(query): ApiQuery<AlertQuery>,
) -> Answer<LazyJson<Alerts>> {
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

pub async fn accept(State(service): State<Service>, Path(Id { id }): Path<Id>) -> Answer<NoContent> {
    change(&service, move |service| service.accept(&id)).await.map(|()| NoContent)
}

pub async fn silences(State(service): State<Service>) -> Json<Silences> {
    Json(Silences { silences: service.status().silences.to_vec() })
}

impl FromRequest<Service> for NewSilence {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Service) -> Answer<Self> {
        match Json::from_request(request, service).await {
            Ok(Json(asked)) => Ok(asked),
            Err(error @ JsonRejection::MissingJsonContentType(_)) => {
                Err(Refusal(error.status(), error.body_text()))
            }
            Err(error) => {
                let text = error.body_text();
                let cause = text.split_once(": ").map_or(text.as_str(), |(_, cause)| cause);
                Err(Refusal::bad_request(format!("that is no silence: {cause}")))
            }
        }
    }
}

impl OperationInput for NewSilence {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_input::<Json<Self>>(context, operation);
    }
}

pub async fn silence(
    State(service): State<Service>,
    asked: NewSilence,
) -> Answer<(StatusCode, Json<Silence>)> {
    let made = change(&service, |service| service.silence(asked)).await?;
    Ok((StatusCode::CREATED, Json(made)))
}

pub async fn unsilence(State(service): State<Service>, Path(Id { id }): Path<Id>) -> Answer<NoContent> {
    change(&service, move |service| service.unsilence(&id)).await.map(|()| NoContent)
}

pub async fn unsilence_alert(State(service): State<Service>, Path(Id { id }): Path<Id>) -> Answer<NoContent> {
    change(&service, move |service| service.unsilence_alert(&id)).await.map(|()| NoContent)
}

pub async fn events(
    State(service): State<Service>,
    ApiQuery(query): ApiQuery<EventQuery>,
) -> Answer<LazyJson<Events>> {
    let events = service.events(query).await.map_err(Refusal::unavailable)?;
    Ok(LazyJson::object([("events", LazyJson::array(events.into_iter()))]))
}
