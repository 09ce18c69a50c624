use std::collections::HashMap;

use axum::{
    Json,
    extract::{Path, State},
};

use super::{Answer, Asked, Refusal, paged};
use crate::{
    Picture, Service,
    api::*,
    feed,
    http::reply::LazyJson,
    now,
    picture::{GPUS, HEALTH, JOB_REPORT, SLURM},
};

pub async fn nodes(State(service): State<Service>) -> LazyJson {
    let picture = service.picture_of_nodes();
    let sources: Vec<_> =
        [SLURM, HEALTH, GPUS].into_iter().filter_map(|name| picture.source(name, now())).collect();
    let is_current = sources.iter().all(|source| source.state == SourceState::Ok);
    let mut nodes = known_nodes(&picture, if is_current { Health::Ok } else { Health::Unknown });
    for job in picture.jobs().iter().filter(|job| job.is_running()) {
        each(&mut nodes, &job.nodes, |node| node.jobs.push(job.id.clone()));
    }
    for alert in picture.alerts.iter() {
        each(&mut nodes, &alert.nodes, |node| {
            node.health = node.health.min(alert.severity.health());
            node.troubles.push(alert.summary.clone());
            let (subnet, summary) = (alert.subnet.clone(), alert.summary.clone());
            node.alerts.push(AlertRef { id: alert.id, kind: alert.kind, subnet, summary });
        });
    }
    for finding in picture.findings() {
        each(&mut nodes, &finding.nodes, |node| node.health = node.health.min(finding.severity.health()));
    }
    let mut nodes: Vec<_> = nodes.into_values().collect();
    nodes.sort_by(|a, b| fabric::natural_order(&a.name, &b.name));
    let views: Vec<_> = picture.views(now()).collect();
    let with_ports = nodes.into_iter().map(move |node| {
        let ports = views.iter().flat_map(|view| {
            view.subnet.layout.ports_of_host(&node.name).iter().map(|&end| view.address(end))
        });
        let has_a_hidden_link = views.iter().any(|view| {
            let layout = &view.subnet.layout;
            let mut links = layout.ports_of_host(&node.name).iter().filter_map(|&end| layout.link_at(end));
            links.any(|link| !view.link_seen(link).is_now())
        });
        let health = if has_a_hidden_link { node.health.min(Health::Unknown) } else { node.health };
        Node { ports: ports.collect(), health, ..node }
    });
    LazyJson::object([("sources", LazyJson::value(&sources)), ("nodes", LazyJson::array(with_ports))])
}

/// By the name in lower case.
type ByName = HashMap<String, Node>;

fn each(nodes: &mut ByName, names: &[String], mut change: impl FnMut(&mut Node)) {
    for name in names {
        nodes.get_mut(&name.to_lowercase()).into_iter().for_each(&mut change);
    }
}

fn known_nodes(picture: &Picture, health: Health) -> ByName {
    let mut nodes = ByName::new();
    let [of_slurm, of_health, of_gpus] = [SLURM, HEALTH, GPUS].map(|source| picture.seen(source, now()));
    let mut note = |name: &str, seen: Seen, change: &dyn Fn(&mut Node)| {
        let (troubles, alerts, jobs, gpus, ports) = Default::default();
        let blank = || Node {
            name: name.to_owned(),
            health,
            seen,
            slurm: None,
            unreachable: None,
            troubles,
            alerts,
            jobs,
            gpus,
            ports,
        };
        change(nodes.entry(name.to_lowercase()).or_insert_with(blank));
    };
    for own in picture.slurm.iter().flat_map(|slurm| &slurm.nodes) {
        note(&own.name, of_slurm, &|node| node.slurm = Some(own.clone()));
    }
    for gpu in picture.gpus.iter().flat_map(|gpus| &gpus.gpus) {
        note(&gpu.node, of_gpus, &|node| node.gpus.push(Dated { value: gpu.clone(), seen: of_gpus }));
    }
    picture.health.iter().flat_map(|health| &health.examined).for_each(|name| note(name, of_health, &|_| {}));
    let without_gpus = picture.gpus.iter().flat_map(|gpus| &gpus.unreachable).map(|node| (node, of_gpus));
    let unexamined =
        picture.health.iter().flat_map(|health| &health.unreachable).map(|node| (node, of_health));
    for (unreachable, seen) in without_gpus.chain(unexamined) {
        note(&unreachable.node, seen, &|node| {
            (node.health, node.unreachable) = (Health::Unknown, Some(unreachable.reason.clone()))
        });
    }
    nodes
}

/// Refuses where the lack of a job in the queue proves nothing.
pub fn check_queue_is_current(picture: &Picture) -> Answer<()> {
    match picture.source(SLURM, now()) {
        Some(source) if source.state != SourceState::Ok => {
            Err(Refusal::unavailable("whether there is a job of that id is unknown, until Slurm answers"))
        }
        _ => Ok(()),
    }
}

pub fn find_job<'a>(picture: &'a Picture, id: &str) -> Answer<&'a feed::Job> {
    if let Some(job) = picture.jobs().iter().find(|job| job.id == id) {
        return Ok(job);
    }
    check_queue_is_current(picture)?;
    Err(Refusal::not_found("no job of that id is queued or running"))
}

pub fn job_with_links(picture: &Picture, job: &feed::Job) -> Job {
    let crossing = picture.crossing(job, now());
    Job {
        job: job.clone(),
        seen: picture.seen(SLURM, now()),
        crossing,
        link_count: crossing.and_then(|crossing| crossing.links.figure()),
        sick_link_count: crossing.and_then(|crossing| crossing.sick.figure()),
        link_errors: crossing.and_then(|crossing| crossing.errors.figure()),
    }
}

pub async fn jobs(State(service): State<Service>, Asked(query): Asked<JobQuery>) -> LazyJson {
    let picture = service.picture();
    let (source, slurm) = (picture.source(SLURM, now()), picture.slurm.clone().unwrap_or_default());
    let fits = |wanted: &Option<String>, own: &str| {
        wanted.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(own))
    };
    let is_wanted =
        |&at: &usize| fits(&query.state, &slurm.jobs[at].state) && fits(&query.user, &slurm.jobs[at].user);
    let mut chosen: Vec<_> = (0..slurm.jobs.len()).filter(is_wanted).collect();
    chosen.sort_by_key(|&at| !slurm.jobs[at].is_running());
    LazyJson::object([
        ("source", LazyJson::value(&source)),
        ("total", LazyJson::value(&chosen.len())),
        ("note", LazyJson::value(&PATHS_NOTE)),
        (
            "jobs",
            LazyJson::array(
                paged(chosen, query.offset, query.limit)
                    .map(move |at| job_with_links(&picture, &slurm.jobs[at])),
            ),
        ),
    ])
}

pub async fn job(State(service): State<Service>, Path(id): Path<String>) -> Answer<LazyJson> {
    let picture = service.picture();
    let job = find_job(&picture, &id)?;
    let alerts: Vec<_> =
        picture.alerts.iter().filter(|alert| alert.jobs.iter().any(|named| named.id == id)).collect();
    let mut links = Vec::new();
    for view in picture.views(now()) {
        let (own, _) = view.links_of(job).unwrap_or_default();
        links.extend(own.into_iter().map(|link| (view.clone(), link)));
    }
    links.sort_by_cached_key(|(view, link)| view.sickness(*link));
    Ok(LazyJson::object([
        ("job", LazyJson::value(&job_with_links(&picture, job))),
        ("alerts", LazyJson::value(&alerts)),
        ("note", LazyJson::value(&PATHS_NOTE)),
        ("links", LazyJson::array(links.into_iter().map(|(view, link)| view.link(link)))),
    ]))
}

pub async fn findings(State(service): State<Service>) -> Json<Findings> {
    let picture = service.picture();
    let of_nodes = picture.health.iter().flat_map(|health| health.report.skipped.clone());
    let of_nodes = of_nodes.map(|checks::Skipped { rule, reason, .. }| Skipped {
        source: HEALTH.to_owned(),
        rule,
        reason,
    });
    let dated = |value: Finding| Dated { seen: picture.seen(&value.source, now()), value };
    Json(Findings {
        sources: picture
            .sources(now())
            .filter(|source| source.name == HEALTH || source.name.starts_with("fabric:"))
            .collect(),
        findings: picture.findings().into_iter().map(dated).collect(),
        skipped: picture.subnets.iter().flat_map(|subnet| subnet.skipped.clone()).chain(of_nodes).collect(),
    })
}

pub async fn report(State(service): State<Service>) -> Json<Report> {
    let picture = service.picture();
    let report = picture.job_report.as_ref().map(|report| report.json.clone());
    Json(Report { source: picture.source(JOB_REPORT, now()), report })
}
