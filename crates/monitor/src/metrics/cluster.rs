//! Slurm's nodes and jobs, the nodes' health, and GPUs.

use std::{collections::BTreeMap, sync::Arc};

use super::Family;
use crate::{
    ClusterStatus, Time,
    api::Crossing,
    feed::{Gpu, Gpus, Node, Slurm},
    status::{HEALTH, SLURM},
};

pub fn families(status: &Arc<ClusterStatus>, now: Time) -> Vec<Family> {
    let mut families = Vec::new();
    if let Some(slurm) = status.slurm.as_ref().filter(|_| status.is_fresh(SLURM, now)) {
        families.extend(queue(slurm, now));
        families.extend(crossings(status, slurm, now));
    }
    if let Some(health) = status.health.clone().filter(|_| status.is_fresh(HEALTH, now)) {
        families.push(Family::new(
            "beowright_node_reachable",
            "Whether the node told of its health.",
            move |lines| {
                let unreachable = health.unreachable.iter().map(|unreachable| (&unreachable.node, 0.0));
                let nodes: BTreeMap<_, _> =
                    health.examined.iter().map(|node| (node, 1.0)).chain(unreachable).collect();
                nodes.into_iter().for_each(|(node, value)| lines.put(&[("node", node)], Some(value)));
            },
        ));
    }
    families
}

pub fn nodes(slurm: &Arc<Slurm>) -> Vec<Family> {
    let of_each = |name: &str, help: &str, value: fn(&Node) -> Option<f64>| {
        let slurm = slurm.clone();
        Family::new(format!("beowright_slurm_node_{name}"), help, move |lines| {
            slurm.nodes.iter().for_each(|node| lines.put(&[("node", &node.name)], value(node)));
        })
    };
    let mut states =
        BTreeMap::from(["idle", "mixed", "allocated", "down", "drain"].map(|state| (state.to_owned(), 0.0)));
    for node in &slurm.nodes {
        let state = match node.state.as_str() {
            "down" => "down",
            _ if node.is_drained() => "drain",
            _ if node.has_flag("not_responding") => "not_responding",
            other => other,
        };
        *states.entry(state.to_owned()).or_default() += 1.0;
    }
    vec![
        Family::new("beowright_slurm_nodes", "Nodes in each state.", move |lines| {
            states.iter().for_each(|(state, &count)| lines.put(&[("state", state)], Some(count)));
        }),
        of_each("drained", "Whether it takes no new jobs.", |node| Some(node.is_drained().into())),
        of_each("down", "Whether it is down.", |node| Some(node.is_down().into())),
        of_each("cpus", "Its CPUs.", |node| node.cpus.map(f64::from)),
        of_each("cpus_allocated", "Those that jobs hold.", |node| node.cpus_allocated.map(f64::from)),
        of_each("memory_bytes", "Its memory for jobs.", |node| node.memory_bytes.map(|bytes| bytes as f64)),
        of_each("memory_allocated_bytes", "What jobs hold of it.", |node| {
            node.memory_allocated_bytes.map(|bytes| bytes as f64)
        }),
        of_each("gpus", "Its GPUs.", |node| node.gpus.map(f64::from)),
        of_each("gpus_allocated", "Those that jobs hold.", |node| node.gpus_allocated.map(f64::from)),
        of_each("load", "Its load average.", |node| node.load),
    ]
}

fn queue(slurm: &Slurm, now: Time) -> [Family; 2] {
    let (mut counts, mut waits) = (BTreeMap::new(), BTreeMap::new());
    for partition in slurm.nodes.iter().flat_map(|node| &node.partitions) {
        if waits.insert(partition.clone(), 0.0).is_none() {
            counts.extend(["pending", "running"].map(|state| ((partition.clone(), state.to_owned()), 0.0)));
        }
    }
    for job in &slurm.jobs {
        // A job may wait in several. It counts in the first, so that a sum holds it once.
        let partitions = || job.partition.split(',').map(str::to_owned);
        *counts.entry((partitions().next().unwrap_or_default(), job.state.clone())).or_default() +=
            job.tasks() as f64;
        let Some(submitted) = job.submitted.filter(|_| job.state == "pending") else { continue };
        for partition in partitions() {
            let longest: &mut f64 = waits.entry(partition).or_default();
            *longest = longest.max((now - submitted).round());
        }
    }
    [
        Family::new(
            "beowright_slurm_jobs",
            "Jobs and tasks of arrays, by their first partition.",
            move |lines| {
                counts.iter().for_each(|((partition, state), &count)| {
                    lines.put(&[("partition", partition), ("state", state)], Some(count))
                });
            },
        ),
        Family::new("beowright_slurm_oldest_pending_seconds", "The longest wait so far.", move |lines| {
            waits.iter().for_each(|(partition, &wait)| lines.put(&[("partition", partition)], Some(wait)));
        }),
    ]
}

fn crossings(status: &ClusterStatus, slurm: &Arc<Slurm>, now: Time) -> [Family; 3] {
    let crossings =
        slurm.jobs.iter().enumerate().filter_map(|(at, job)| Some((at, status.crossing(job, now)?)));
    let is_current = status.subnets.iter().all(|subnet| status.is_fresh(&subnet.source, now));
    let crossings: Arc<[_]> =
        crossings.filter(|(_, crossing)| is_current && crossing.links.least() > 0).collect();
    let family = |name: &str, help: &str, value: fn(&Crossing) -> Option<u64>| {
        let (slurm, crossings) = (slurm.clone(), crossings.clone());
        Family::new(format!("beowright_slurm_job_{name}"), help, move |lines| {
            for (job, crossing) in crossings.iter().map(|(at, crossing)| (&slurm.jobs[*at], crossing)) {
                lines.put(
                    &[("job_id", &job.id), ("user", &job.user), ("job_name", &job.name)],
                    value(crossing).map(|count| count as f64),
                );
            }
        })
    };
    [
        family("links", "Links that its paths cross; approximate under adaptive routing.", |crossing| {
            crossing.links.exact()
        }),
        family("sick_links", "Those that are at fault.", |crossing| crossing.sick.figure()),
        family("link_errors_last_hour", "Their physical errors.", |crossing| crossing.errors.figure()),
    ]
}

pub fn gpus(gpus: &Arc<Gpus>) -> [Family; 9] {
    let of_each = |name: &str, help: &str, value: fn(&Gpu) -> Option<f64>| {
        let gpus = gpus.clone();
        Family::new(format!("beowright_gpu_{name}"), help, move |lines| {
            for gpu in &gpus.gpus {
                let model = gpu.model.as_deref().unwrap_or_default();
                lines.put(
                    &[("node", &gpu.node), ("gpu", &gpu.index.to_string()), ("model", model)],
                    value(gpu),
                );
            }
        })
    };
    [
        of_each("utilization_ratio", "How busy it is.", |gpu| gpu.utilization),
        of_each("memory_used_bytes", "Its memory in use.", |gpu| {
            gpu.memory_used_bytes.map(|bytes| bytes as f64)
        }),
        of_each("memory_total_bytes", "All its memory.", |gpu| {
            gpu.memory_total_bytes.map(|bytes| bytes as f64)
        }),
        of_each("temperature_celsius", "Its temperature.", |gpu| gpu.temperature_celsius),
        of_each("power_watts", "What it draws.", |gpu| gpu.power_watts),
        of_each("uncorrected_ecc_errors_total", "Errors of its memory.", |gpu| {
            gpu.uncorrected_ecc_errors.map(|count| count as f64)
        }),
        of_each("uncorrectable_remapped_rows_total", "Rows set aside after such errors.", |gpu| {
            gpu.uncorrectable_remapped_rows.map(|count| count as f64)
        }),
        of_each("row_remap_failed", "Whether a bad row could not be set aside.", |gpu| {
            gpu.row_remap_failed.map(f64::from)
        }),
        of_each("last_xid", "The driver's last error code.", |gpu| gpu.last_xid.map(f64::from)),
    ]
}
