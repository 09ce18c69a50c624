use std::collections::HashMap;

use axum::{
    Json,
    extract::{Path, State},
};

use super::{Answer, ApiQuery, Refusal, paged};
use crate::{
    ClusterStatus, Service,
    api::*,
    feed,
    http::{openapi::Id, reply::LazyJson},
    now,
    status::{GPUS, HEALTH, JOB_REPORT, SLURM},
};

pub async fn nodes(State(service): State<Service>) -> LazyJson<Nodes> {
    let status = service.status_with_nodes();
    let sources: Vec<_> =
        [SLURM, HEALTH, GPUS].into_iter().filter_map(|name| status.source(name, now())).collect();
    let is_current = sources.iter().all(|source| source.state == SourceState::Ok);
    let mut nodes = known_nodes(&status, if is_current { Health::Ok } else { Health::Unknown });
    for job in status.jobs().iter().filter(|job| job.is_running()) {
        each(&mut nodes, &job.nodes, |node| node.jobs.push(job.id.clone()));
    }
    for alert in status.alerts.iter() {
        each(&mut nodes, &alert.nodes, |node| {
            node.health = node.health.min(alert.severity.health());
            node.troubles.push(alert.summary.clone());
            let (subnet, summary) = (alert.subnet.clone(), alert.summary.clone());
            node.alerts.push(AlertRef { id: alert.id, kind: alert.kind, subnet, summary });
        });
    }
    for finding in status.findings() {
        each(&mut nodes, &finding.nodes, |node| node.health = node.health.min(finding.severity.health()));
    }
    let mut nodes: Vec<_> = nodes.into_values().collect();
    nodes.sort_by(|a, b| fabric::natural_order(&a.name, &b.name));
    let views: Vec<_> = status.views(now()).collect();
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

fn known_nodes(status: &ClusterStatus, health: Health) -> ByName {
    let mut nodes = ByName::new();
    let [of_slurm, of_health, of_gpus] = [SLURM, HEALTH, GPUS].map(|source| status.seen(source, now()));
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
    for own in status.slurm.iter().flat_map(|slurm| &slurm.nodes) {
        note(&own.name, of_slurm, &|node| node.slurm = Some(own.clone()));
    }
    for gpu in status.gpus.iter().flat_map(|gpus| &gpus.gpus) {
        note(&gpu.node, of_gpus, &|node| node.gpus.push(Dated { value: gpu.clone(), seen: of_gpus }));
    }
    status.health.iter().flat_map(|health| &health.examined).for_each(|name| note(name, of_health, &|_| {}));
    let without_gpus = status.gpus.iter().flat_map(|gpus| &gpus.unreachable).map(|node| (node, of_gpus));
    let unexamined =
        status.health.iter().flat_map(|health| &health.unreachable).map(|node| (node, of_health));
    for (unreachable, seen) in without_gpus.chain(unexamined) {
        note(&unreachable.node, seen, &|node| {
            (node.health, node.unreachable) = (Health::Unknown, Some(unreachable.reason.clone()))
        });
    }
    nodes
}

/// Refuses while Slurm's data is stale, since a job that is missing from it may still exist.
pub fn check_queue_is_current(status: &ClusterStatus) -> Answer<()> {
    match status.source(SLURM, now()) {
        Some(source) if source.state != SourceState::Ok => {
            Err(Refusal::unavailable("whether there is a job of that id is unknown, until Slurm answers"))
        }
        _ => Ok(()),
    }
}

pub fn find_job<'a>(status: &'a ClusterStatus, id: &str) -> Answer<&'a feed::Job> {
    if let Some(job) = status.jobs().iter().find(|job| job.id == id) {
        return Ok(job);
    }
    check_queue_is_current(status)?;
    Err(Refusal::not_found("no job of that id is queued or running"))
}

pub fn job_with_links(status: &ClusterStatus, job: &feed::Job) -> Job {
    let crossing = status.crossing(job, now());
    Job {
        job: job.clone(),
        seen: status.seen(SLURM, now()),
        crossing,
        link_count: crossing.and_then(|crossing| crossing.links.figure()),
        sick_link_count: crossing.and_then(|crossing| crossing.sick.figure()),
        link_errors: crossing.and_then(|crossing| crossing.errors.figure()),
    }
}

pub async fn jobs(State(service): State<Service>, ApiQuery(query): ApiQuery<JobQuery>) -> LazyJson<Jobs> {
    let status = service.status();
    let (source, slurm) = (status.source(SLURM, now()), status.slurm.clone().unwrap_or_default());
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
                    .map(move |at| job_with_links(&status, &slurm.jobs[at])),
            ),
        ),
    ])
}

pub async fn job(State(service): State<Service>, Path(Id { id }): Path<Id>) -> Answer<LazyJson<JobDetail>> {
    let status = service.status();
    let job = find_job(&status, &id)?;
    let alerts: Vec<_> =
        status.alerts.iter().filter(|alert| alert.jobs.iter().any(|named| named.id == id)).collect();
    let mut links = Vec::new();
    for view in status.views(now()) {
        let (own, _) = view.links_of(job).unwrap_or_default();
        links.extend(own.into_iter().map(|link| (view.clone(), link)));
    }
    links.sort_by_cached_key(|(view, link)| view.sickness(*link));
    Ok(LazyJson::object([
        ("job", LazyJson::value(&job_with_links(&status, job))),
        ("alerts", LazyJson::value(&alerts)),
        ("note", LazyJson::value(&PATHS_NOTE)),
        ("links", LazyJson::array(links.into_iter().map(|(view, link)| view.link(link)))),
    ]))
}

pub async fn findings(State(service): State<Service>) -> Json<Findings> {
    let status = service.status();
    let of_nodes = status.health.iter().flat_map(|health| health.report.skipped.clone());
    let of_nodes = of_nodes.map(|checks::Skipped { rule, reason, .. }| Skipped {
        source: HEALTH.to_owned(),
        rule,
        reason,
    });
    let dated = |value: Finding| Dated { seen: status.seen(&value.source, now()), value };
    Json(Findings {
        sources: status
            .sources(now())
            .filter(|source| source.name == HEALTH || source.name.starts_with("fabric:"))
            .collect(),
        findings: status.findings().into_iter().map(dated).collect(),
        skipped: status.subnets.iter().flat_map(|subnet| subnet.skipped.clone()).chain(of_nodes).collect(),
    })
}

pub async fn report(State(service): State<Service>) -> Json<Report> {
    let status = service.status();
    let report = status.job_report.as_ref().map(|report| report.json.clone());
    Json(Report { source: status.source(JOB_REPORT, now()), report })
}
