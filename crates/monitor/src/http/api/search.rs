use axum::{Json, extract::State};
use fabric::End;

use super::{Answer, ApiQuery, Refusal, cluster::job_with_links};
use crate::{
    Service,
    api::{Found, FoundDevice, FoundJob, SearchQuery},
    now,
    status::{
        View,
        search::{self, Match},
    },
};

const MOST_JOBS: usize = 50;
const LONGEST_TEXT: usize = 1000;

pub fn checked(text: &str) -> Answer<&str> {
    let refusal = || Refusal::bad_request(format!("a search may have {LONGEST_TEXT} characters"));
    (text.chars().count() <= LONGEST_TEXT).then_some(text).ok_or_else(refusal)
}

pub async fn search(
    State(service): State<Service>,
    ApiQuery(SearchQuery { q }): ApiQuery<SearchQuery>,
) -> Answer<Json<Found>> {
    let (status, text) = (service.status(), checked(&q)?);
    let mut devices = Vec::new();
    for view in status.views(now()) {
        let matches = search::devices(&view.subnet.layout.known, text);
        devices.extend(matches.into_iter().map(|found| device(&view, found)));
    }
    devices.sort_by_key(|device| !device.exact);
    let jobs = search::jobs(status.jobs(), text);
    let best = jobs.iter().take(MOST_JOBS);
    let best = best.map(|&(job, exact)| FoundJob { job: job_with_links(&status, job), exact }).collect();
    Ok(Json(Found { devices, jobs: best, jobs_total: jobs.len(), q }))
}

fn device(view: &View, Match { guid, port, is_exact }: Match) -> FoundDevice {
    let (layout, end) = (&view.subnet.layout, port.map(|port| End { guid, port }));
    let link = end.and_then(|end| layout.link_at(end));
    FoundDevice {
        subnet: view.subnet.name.clone(),
        guid,
        name: layout.known.name(guid).into_owned(),
        port,
        lid: end.map_or_else(|| layout.known.node(guid)?.lid(), |end| layout.known.lid(end)),
        health: link.map_or_else(|| view.device_health(guid), |link| view.health(link)),
        exact: is_exact,
    }
}
