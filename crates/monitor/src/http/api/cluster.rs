use std::collections::HashMap;

use axum::{
    Json,
    extract::{Path, State},
};

use super::{Answer, Asked, Refusal, paged, view::View};
use crate::{
    Picture, Service,
    api::*,
    feed,
    http::reply::LazyJson,
    now,
    picture::{GPUS, HEALTH, JOB_REPORT, SLURM},
};

pub async fn nodes(State(service): State<Service>) -> LazyJson {
    let picture = service.picture();
    let sources: Vec<_> =
        [SLURM, HEALTH, GPUS].into_iter().filter_map(|name| picture.source(name, now())).collect();
    let is_current = sources.iter().all(|source| source.state == SourceState::Ok);
    let mut nodes = known_nodes(&picture, if is_current { Health::Ok } else { Health::Unknown });
    for job in picture.slurm.iter().flat_map(|slurm| &slurm.jobs).filter(|job| job.is_running()) {
        each(&mut nodes, &job.nodes, |node| node.jobs.push(job.id.clone()));
    }
    for alert in picture.alerts.iter() {
        each(&mut nodes, &alert.nodes, |node| {
            node.health = node.health.min(alert.severity.health());
            node.troubles.push(alert.summary.clone());
        });
    }
    for finding in picture.findings() {
        each(&mut nodes, &finding.nodes, |node| node.health = node.health.min(finding.severity.health()));
    }
    let mut nodes: Vec<_> = nodes.into_values().collect();
    nodes.sort_by(|a, b| fabric::natural_order(&a.name, &b.name));
    let with_ports = nodes.into_iter().map(move |node| {
        let layouts = picture.subnets.iter().map(|subnet| &subnet.layout);
        let ports = layouts
            .flat_map(|layout| layout.ports_of_host(&node.name).iter().map(|&end| layout.port_ref(end)));
        Node { ports: ports.collect(), ..node }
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
    let mut note = |name: &str, change: &dyn Fn(&mut Node)| {
        let (troubles, jobs, gpus, ports) = Default::default();
        let blank = || Node {
            name: name.to_owned(),
            health,
            slurm: None,
            unreachable: None,
            troubles,
            jobs,
            gpus,
            ports,
        };
        change(nodes.entry(name.to_lowercase()).or_insert_with(blank));
    };
    for own in picture.slurm.iter().flat_map(|slurm| &slurm.nodes) {
        note(&own.name, &|node| node.slurm = Some(own.clone()));
    }
    for gpu in picture.gpus.iter().flat_map(|gpus| &gpus.gpus) {
        note(&gpu.node, &|node| node.gpus.push(gpu.clone()));
    }
    picture.health.iter().flat_map(|health| &health.examined).for_each(|name| note(name, &|_| {}));
    let of_gpus = picture.gpus.iter().flat_map(|gpus| &gpus.unreachable);
    for unreachable in of_gpus.chain(picture.health.iter().flat_map(|health| &health.unreachable)) {
        note(&unreachable.node, &|node| {
            (node.health, node.unreachable) = (Health::Unknown, Some(unreachable.reason.clone()))
        });
    }
    nodes
}

fn job_with_links(picture: &Picture, job: &feed::Job) -> Job {
    let crossing = picture.crossing(job, now());
    Job {
        job: job.clone(),
        link_count: crossing.map(|crossing| crossing.links),
        sick_link_count: crossing.map(|crossing| crossing.sick),
        link_errors: crossing.and_then(|crossing| crossing.errors),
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
    let job = picture.slurm.iter().flat_map(|slurm| &slurm.jobs).find(|job| job.id == id);
    let job = job.ok_or_else(|| Refusal::not_found("no job of that id is queued or running"))?;
    let alerts: Vec<_> =
        picture.alerts.iter().filter(|alert| alert.jobs.iter().any(|named| named.id == id)).collect();
    let views: HashMap<_, _> =
        picture.subnets.iter().map(|subnet| (&subnet.name, View::new(&picture, subnet))).collect();
    let links = picture.links_of(job, now()).unwrap_or_default();
    let mut links: Vec<_> =
        links.into_iter().map(|(subnet, link)| (views[&subnet.name].clone(), link)).collect();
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
    let of_nodes =
        of_nodes.map(|checks::Skipped { rule, reason }| Skipped { source: HEALTH.to_owned(), rule, reason });
    Json(Findings {
        sources: picture
            .sources(now())
            .filter(|source| source.name == HEALTH || source.name.starts_with("fabric:"))
            .collect(),
        findings: picture.findings(),
        skipped: picture.subnets.iter().flat_map(|subnet| subnet.skipped.clone()).chain(of_nodes).collect(),
    })
}

pub async fn report(State(service): State<Service>) -> Json<Report> {
    let picture = service.picture();
    let report = picture.job_report.as_ref().map(|report| report.json.clone());
    Json(Report { source: picture.source(JOB_REPORT, now()), report })
}
