//! With a made-up queue. The lab's tests have the real Slurm.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use monitor::{
    Feed, Feeds,
    api::{Count, EventKind, JobDetail, Jobs, Links, SourceState},
    feed::{Job, Node, Slurm},
};

use super::{guests::start_here, metrics::promtool};
use crate::harness::{Sim, assert_has, eventually};

fn job(id: &str, user: &str, nodes: &str) -> Job {
    let (name, state) = ("<b>\"x\"\n".to_owned(), "running".to_owned());
    Job {
        id: id.into(),
        user: user.into(),
        nodes: nodeset::expand(nodes).unwrap(),
        name,
        state,
        ..Job::default()
    }
}

/// Each hop of ibtracert, as the name and port by which it enters.
fn traced(sim: &Sim, nodes: &[String]) -> BTreeSet<(String, u8)> {
    let hosts = sim.run("fabric hosts --json", 0).json();
    let lid = |node: &String| {
        hosts["hosts"]
            .as_array()
            .unwrap()
            .iter()
            .find(|host| host["name"] == format!("{node} mlx5_0"))
            .unwrap()["lid"]
            .clone()
    };
    let pairs =
        nodes.iter().flat_map(|from| nodes.iter().filter(move |to| *to != from).map(move |to| (from, to)));
    let traces: String =
        pairs.map(|(from, to)| sim.tool(&format!("ibtracert {} {}", lid(from), lid(to)))).collect();
    let hop = |line: &str| {
        Some((line.split('"').nth(1)?.to_owned(), line.split_once("}[")?.1.split(']').next()?.parse().ok()?))
    };
    traces.lines().filter(|line| line.starts_with('[')).map(|line| hop(line).unwrap()).collect()
}

#[test]
fn jobs_cross_the_links_that_ibtracert_names_and_alerts_name_them() {
    let sim = Sim::new("fat-tree");
    let jobs =
        vec![job("1", "ana", "node[01,02,07,16]"), job("2", "bo", "node[09-10]"), job("3", "cy", "node13")];
    let node = |name| Node { name, state: "allocated".into(), ..Node::default() };
    let nodes = nodeset::expand("node[01-16]").unwrap().into_iter().map(node).collect();
    let slurm = Arc::new(Mutex::new(Ok(Slurm { nodes, jobs: jobs.clone(), ..Slurm::default() })));
    let drained = Arc::new(Mutex::new(Vec::new()));
    let (read, drains) = (slurm.clone(), drained.clone());
    let feeds = Feeds {
        slurm: Some(Feed::new(Duration::from_millis(100), move || read.lock().unwrap().clone())),
        drain: Some(Box::new(move |node, _| {
            drains.lock().unwrap().push(node.to_owned());
            Ok(true)
        })),
        ..Feeds::default()
    };
    let (_monitor, client) = start_here(&sim, feeds, |settings| settings.alerts.drain = true);

    eventually("the paths", || {
        client.get::<Jobs>("/jobs").jobs.first().is_some_and(|job| job.link_count.is_some())
    });
    let all = client.get::<Links>("/links").links;
    for job in &jobs {
        let hops = traced(&sim, &job.nodes);
        let ends =
            |link: &monitor::api::Link| [&link.a, &link.b].map(|end| (end.at.name.clone(), end.at.port));
        let wanted: BTreeSet<_> =
            all.iter().map(ends).filter(|ends| ends.iter().any(|end| hops.contains(end))).collect();
        let of_job: BTreeSet<_> =
            client.get::<JobDetail>(&format!("/jobs/{}", job.id)).links.iter().map(ends).collect();
        let of_links = all.iter().filter(|link| link.jobs.iter().flatten().any(|named| named.id == job.id));
        assert_eq!((&of_job, &of_links.map(ends).collect()), (&wanted, &wanted), "{}", job.id);
    }

    // The subnet manager routes around a pulled cable, and the alert still knows who used it.
    let uplink = client
        .get::<JobDetail>("/jobs/1")
        .links
        .into_iter()
        .find(|link| link.b.at.name == "leaf4")
        .unwrap()
        .b;
    sim.run(&format!("lab break cable leaf4 {}", uplink.at.port), 0);
    client.firing(&["link-down"]);
    eventually("new routes", || client.get::<Jobs>("/jobs?user=ana").jobs[0].sick_link_count == Some(0));
    // A sweep of the subnet manager that is under way would set the width back.
    sim.settle();
    sim.run("lab break narrow node09", 0);
    let alerts = client.firing(&["link-down", "link-degraded"]);
    let users: Vec<Vec<_>> =
        alerts.iter().map(|alert| alert.jobs.iter().map(|job| job.user.as_str()).collect()).collect();
    assert_eq!(users, [["ana"], ["bo"]]);
    eventually("the drain", || client.events().iter().any(|event| event.kind == EventKind::Drained));
    client.sweeps(4);
    assert_eq!(*drained.lock().unwrap(), ["node09"]);
    let metrics = client.metrics();
    promtool(&metrics);
    assert_has(
        &metrics,
        &[r#"beowright_slurm_job_sick_links{job_id="2",user="bo",job_name="<b>\"x\"\n"} 1"#],
    );

    // No adapter bears the name of these nodes.
    slurm.lock().unwrap().as_mut().unwrap().jobs.push(job("4", "di", "other[1-2]"));
    eventually("the job of other nodes", || client.get::<Jobs>("/jobs").total == 4);
    client.sweeps(2);
    let counts = |id: &str| {
        let job = client.get::<JobDetail>(&format!("/jobs/{id}")).job;
        (job.link_count, job.link_errors)
    };
    assert_eq!([counts("3"), counts("4")], [(Some(0), Some(0)), (None, None)]);
    let jobs_of = |node: &str| client.get::<Links>(&format!("/links?search={node}")).links[0].job_count;
    let are_all_exact =
        || client.get::<Links>("/links").links.iter().all(|link| link.job_count.exact().is_some());
    eventually("a job off the fabric leaves no doubt", are_all_exact);

    // Slurm has another name for node07.
    {
        let mut slurm = slurm.lock().unwrap();
        let slurm = slurm.as_mut().unwrap();
        (slurm.nodes[6].name, slurm.jobs[0].nodes[2]) = ("gpu07".to_owned(), "gpu07".to_owned());
    }
    eventually("the doubt", || jobs_of("node07") == Count::UNKNOWN);
    assert_eq!(client.get::<JobDetail>("/jobs/1").job.crossing.unwrap().sick, Count::UNKNOWN);
    assert_eq!([jobs_of("node02"), jobs_of("node13")], [Count::Exactly(1), Count::Exactly(0)]);

    *slurm.lock().unwrap() = Err("slurmctld does not answer".into());
    eventually("Slurm fails", || client.source("slurm").state == SourceState::Failing);
    assert!(
        !client.metrics().contains("beowright_slurm_")
            && client.get::<Links>("/links").links[0].jobs.is_none()
    );
    for text in ["job+2", "4101"] {
        assert_eq!(client.ask(&format!("GET /api/v1/links?search={text}"), &[], "").status, 503, "{text}");
    }
    client.sweeps(1);
}
