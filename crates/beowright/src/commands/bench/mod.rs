mod baseline;
mod rdma;
mod tables;

use std::time::Duration;

use bench::{NetOptions, Outcome, RdmaOptions, Request, ScaleOptions};
use checks::bench::rdma::Verb;
use serde::Serialize;
use spec::Cluster;

use self::baseline::Baselines;
use super::{Done, Loaded};
use crate::{
    cli::{Bench, Benchmark, Global},
    findings,
    output::{self, Ending},
    progress, terminal,
};

pub fn bench(global: &Global, asked: Bench) -> Done {
    let Loaded { cluster, selection, .. } = Loaded::new(global)?;
    let name = match asked.which {
        Benchmark::Net { .. } => "net",
        Benchmark::Mpi => "mpi",
        Benchmark::Rdma { .. } => "rdma",
        Benchmark::Scale { .. } => "scale",
    };
    let baselines = Baselines::prepare(name, &cluster.name, asked.baseline.as_deref(), asked.save)?;
    let request = Request {
        cluster: &cluster,
        selection: &selection,
        access: &terminal::access(global)?,
        wait: Duration::from_secs(asked.wait.into()),
        partition: asked.partition,
        user: asked.user,
        setup: asked.setup,
    };
    progress::meanwhile("reserving the nodes");
    match asked.which {
        Benchmark::Net { all_pairs, network, seconds, streams, port } => {
            let (time, all_pairs) = (Duration::from_secs_f64(seconds), all_pairs.then_some(true));
            let options = NetOptions { network, time, all_pairs, streams, port: port.unwrap_or(0) };
            conclude(global, &baselines, bench::net(&request, &options)?, tables::net)
        }
        Benchmark::Mpi => conclude(global, &baselines, bench::mpi(&request)?, tables::mpi),
        Benchmark::Rdma { all_pairs, network, adapter, verbs, seconds, port } => {
            let is_asked = |verb: &Verb| verbs.is_empty() || verbs.contains(&verb.to_string());
            let (verbs, port) = (Verb::ALL.into_iter().filter(is_asked).collect(), port.unwrap_or(0));
            let options = RdmaOptions { network, adapters: adapter, verbs, seconds, all_pairs, port };
            conclude(global, &baselines, bench::rdma(&request, &options)?, rdma::tables)
        }
        Benchmark::Scale { ranks, max_ranks, chdir, limit, program } => {
            let (folder, limit) =
                (chdir.or_else(|| shared_folder(&cluster)), Duration::from_secs(limit.into()));
            let options = ScaleOptions { program, folder, ranks, max_ranks, limit };
            conclude(global, &baselines, bench::scale(&request, &options)?, tables::scale)
        }
    }
}

/// This folder means the same on the nodes only if it lies in a share.
fn shared_folder(cluster: &Cluster) -> Option<String> {
    let here = std::env::current_dir().ok();
    let here = here.filter(|here| cluster.shares.iter().any(|share| here.starts_with(&share.path)));
    here.map(|here| here.to_string_lossy().into_owned())
        .or(cluster.shares.first().map(|share| share.path.clone()))
}

fn conclude<R: Serialize>(
    global: &Global,
    baselines: &Baselines,
    mut outcome: Outcome<R>,
    table: fn(&R) -> String,
) -> Done {
    baselines.compare(&mut outcome);
    if global.json {
        output::print_json(&outcome);
    } else {
        output::print(&format!("{}\n{}\n", tables::heading(&outcome), table(&outcome.results)));
        outcome.comparison.iter().for_each(|compared| output::print(&(tables::comparison(compared) + "\n")));
        findings::print(&outcome.report);
    }
    baselines.save(&outcome)?;
    Ok(Ending::fine_if(outcome.report.is_fine()))
}
