use std::{cmp::Reverse, collections::HashSet};

use axum::{
    Json,
    extract::{Path, State},
};
use fabric::{End, Guid};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Answer, ApiQuery, Refusal,
    cluster::{check_queue_is_current, find_job},
    overview::since,
    paged,
    search::checked,
};
use crate::{
    ClusterStatus, Service,
    api::*,
    feed,
    http::{access, reply::LazyJson},
    now,
    status::{View, search},
};

#[derive(Deserialize, JsonSchema)]
pub struct DevicePath {
    guid: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct PortPath {
    guid: String,
    port: String,
}

/// The view of the subnet of this name, or of all subnets.
fn views(status: &ClusterStatus, name: Option<&str>) -> Answer<Vec<View>> {
    let is_wanted = |view: &View| name.is_none_or(|name| name == view.subnet.name);
    let views: Vec<_> = status.views(now()).filter(is_wanted).collect();
    let is_meant = |source: &Source| {
        source.name.strip_prefix("fabric:").is_some_and(|own| name.is_none_or(|name| name == own))
    };
    match (views.is_empty(), status.sources(now()).find(is_meant)) {
        (true, Some(source)) => Err(Refusal::unavailable(
            source.error.unwrap_or("the first sweep is under way".into()).to_string(),
        )),
        (true, None) if name.is_some() => {
            Err(Refusal::not_found("there is no such subnet; /api/v1/overview lists them"))
        }
        _ => Ok(views),
    }
}

/// Also returns the device's position in its subnet's topology.
fn find_device(status: &ClusterStatus, subnet: Option<&str>, guid: &str) -> Answer<(View, usize, Guid)> {
    let guid = guid.parse().map_err(|_| Refusal::bad_request("a GUID is 0x and 16 hex digits"))?;
    let found = views(status, subnet)?
        .into_iter()
        .find_map(|view| view.subnet.layout.known.place(guid).map(|place| (view, place, guid)));
    found.ok_or_else(|| Refusal::not_found(format!("no device has the GUID {guid}")))
}

fn find_port(
    status: &ClusterStatus,
    subnet: Option<&str>,
    PortPath { guid, port }: &PortPath,
) -> Answer<(View, usize, End)> {
    let (first, place, guid) = find_device(status, subnet, guid)?;
    let count = first.subnet.layout.known.nodes()[place].port_count();
    let port = port.parse().ok().filter(|port| (1..=count).contains(port));
    let end =
        End { guid, port: port.ok_or_else(|| Refusal::not_found(format!("its ports are 1 to {count}")))? };
    // An adapter's ports may be on different subnets.
    let cabled = views(status, subnet)?.into_iter().find(|view| view.subnet.layout.link_at(end).is_some());
    let cabled = cabled.and_then(|view| view.subnet.layout.known.place(guid).map(|place| (view, place, end)));
    Ok(cabled.unwrap_or((first, place, end)))
}

pub async fn map(
    State(service): State<Service>,
    ApiQuery(query): ApiQuery<SubnetQuery>,
) -> Answer<LazyJson<Map>> {
    let status = service.status();
    let view = views(&status, query.subnet.as_deref())?.into_iter().next();
    let view = view.ok_or_else(|| Refusal::not_found("no fabric is watched"))?;
    let (layout, for_devices) = (view.subnet.layout.clone(), view.clone());
    Ok(LazyJson::object([
        ("subnet", LazyJson::value(&view.subnet.name)),
        ("source", LazyJson::value(&view.source(&status)?)),
        (
            "devices",
            LazyJson::array((0..layout.known.nodes().len()).map(move |place| for_devices.device(place))),
        ),
        ("links", LazyJson::array((0..layout.links.len()).filter_map(move |link| view.map_link(link)))),
    ]))
}

/// Each as a position in `views`, and one in its links.
type Places = HashSet<(usize, usize)>;

fn crossed_by(status: &ClusterStatus, views: &[View], job: &feed::Job) -> Answer<Places> {
    if job.is_running() && status.crossing(job, now()).is_none() {
        return Err(Refusal::unavailable(format!("the links of job {} are unknown", job.id)));
    }
    // One that waited may have started since.
    check_queue_is_current(status)?;
    let own = views.iter().enumerate().filter_map(|(at, view)| Some((at, view.links_of(job)?.0)));
    Ok(own.flat_map(|(at, links)| links.into_iter().map(move |link| (at, link))).collect())
}

/// Those of the devices and ports that the text names, or else of the job, or else of what it fits in part.
fn searched(service: &Service, status: &ClusterStatus, views: &[View], text: &str) -> Answer<Places> {
    let (mut exact, mut partial) = (Places::new(), Places::new());
    for (at, layout) in views.iter().map(|view| &view.subnet.layout).enumerate() {
        for found in search::devices(&layout.known, text) {
            let ends = layout.known.node(found.guid).into_iter().flat_map(|node| node.cabled());
            let ends =
                ends.map(|(near, _)| near).filter(|end| found.port.is_none_or(|port| port == end.port));
            let links = ends.filter_map(|end| Some((at, layout.link_at(end)?)));
            if found.is_exact { &mut exact } else { &mut partial }.extend(links);
        }
    }
    if !exact.is_empty() {
        return Ok(exact);
    }
    let mut crossed = Places::new();
    for (job, _) in search::jobs(status.jobs(), text).into_iter().filter(|(_, is_exact)| *is_exact) {
        crossed.extend(crossed_by(status, views, job)?);
    }
    let found = if crossed.is_empty() { partial } else { crossed };
    if found.is_empty() && search::job_id_in(text).is_some() {
        access::check_queue(service)?;
        check_queue_is_current(status)?;
    }
    Ok(found)
}

pub async fn links(
    State(service): State<Service>,
    ApiQuery(query): ApiQuery<LinkQuery>,
) -> Answer<LazyJson<Links>> {
    let status = service.status();
    let views = views(&status, query.subnet.as_deref())?;
    let mut filters = Vec::new();
    if let Some(id) = &query.job {
        access::check_queue(&service)?;
        filters.push(crossed_by(&status, &views, find_job(&status, id)?)?);
    }
    if let Some(text) = query.search.as_deref().filter(|text| !text.trim().is_empty()) {
        filters.push(searched(&service, &status, &views, checked(text)?)?);
    }
    let mut links = Vec::new();
    for (at, view) in views.iter().enumerate() {
        let is_wanted = |link: &usize| {
            query.sick.is_none_or(|sick| sick == (view.health(*link) <= Health::Warning))
                && filters.iter().all(|places| places.contains(&(at, *link)))
        };
        links.extend((0..view.subnet.layout.links.len()).filter(is_wanted).map(|link| (at, link)));
    }
    match query.sort {
        Some(LinkOrder::Health) => links.sort_by_cached_key(|&(view, link)| views[view].sickness(link)),
        Some(LinkOrder::Errors) => {
            links.sort_by_cached_key(|&(view, link)| Reverse(views[view].link_errors(link).figure()))
        }
        // A float that is not negative sorts as its bits do.
        Some(LinkOrder::Load) => {
            links.sort_by_cached_key(|&(view, link)| Reverse(views[view].load(link).map(f32::to_bits)))
        }
        None => {}
    }
    Ok(LazyJson::object([
        ("total", LazyJson::value(&links.len())),
        ("note", LazyJson::value(&PATHS_NOTE)),
        (
            "links",
            LazyJson::array(
                paged(links, query.offset, query.limit).map(move |(view, link)| views[view].link(link)),
            ),
        ),
    ]))
}

pub async fn device(
    State(service): State<Service>,
    Path(DevicePath { guid }): Path<DevicePath>,
    ApiQuery(query): ApiQuery<SubnetQuery>,
) -> Answer<Json<DeviceDetail>> {
    let status = service.status();
    let (view, place, guid) = find_device(&status, query.subnet.as_deref(), &guid)?;
    let node = &view.subnet.layout.known.nodes()[place];
    let ports = node
        .outer_ports()
        .filter(|(_, port)| node.is_switch() || port.peer.is_some() || port.status.is_some());
    Ok(Json(DeviceDetail {
        subnet: view.subnet.name.clone(),
        source: view.source(&status)?,
        device: view.device(place),
        description: node.description.clone(),
        vendor_id: node.vendor_id,
        device_id: node.device_id,
        ports: ports.map(|(end, _)| view.port(end)).collect(),
        alerts: view.alerts(&status, |port| port.guid == guid),
        note: PATHS_NOTE.to_owned(),
    }))
}

pub async fn port(
    State(service): State<Service>,
    Path(path): Path<PortPath>,
    ApiQuery(query): ApiQuery<SubnetQuery>,
) -> Answer<Json<PortDetail>> {
    let status = service.status();
    let (view, place, end) = find_port(&status, query.subnet.as_deref(), &path)?;
    Ok(Json(PortDetail {
        subnet: view.subnet.name.clone(),
        source: view.source(&status)?,
        device: view.device(place),
        port: view.port(end),
        alerts: view.alerts(&status, |port| (port.guid, port.port) == (end.guid, end.port)),
        note: PATHS_NOTE.to_owned(),
    }))
}

pub async fn history(
    State(service): State<Service>,
    Path(path): Path<PortPath>,
    ApiQuery(query): ApiQuery<HistoryQuery>,
) -> Answer<Json<PortHistory>> {
    let (view, _, end) = find_port(&service.status(), query.subnet.as_deref(), &path)?;
    let subnet = view.subnet.name.clone();
    let points = service
        .run_blocking(move |service| service.store().history(&subnet, end, since(&query)))
        .await
        .flatten();
    let points = points.map_err(Refusal::unavailable)?;
    let last = points.last().map(|last| last.time);
    let seen = if last >= Some(view.subnet.swept) { view.seen } else { Seen::earlier(last) };
    Ok(Json(PortHistory { points, seen }))
}
