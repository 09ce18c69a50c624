//! nccl-tests' all-reduce across the GPU nodes, where it is installed.

use std::collections::HashSet;

use checks::bench::{
    bench_failed,
    rdma::{Memory, NcclRun, RdmaPort, nccl_slow},
};
use connection::{Error, SlurmErrorKind};
use nodeset::NodeName;
use protocol::wire::Exec;

use crate::site::Site;

/// A build with MPI may carry that in its name.
pub const PROGRAMS: [&str; 2] = ["all_reduce_perf_mpi", "all_reduce_perf"];
pub const SECONDS: u64 = 300;
const BYTES: u64 = 256 << 20;

/// A node with GPUs.
pub struct Member {
    pub node: NodeName,
    pub gpus: usize,
    pub program: Option<&'static str>,
}

/// One run in each of Slurm's jobs, since none can span partitions.
pub fn measure(site: &mut Site, members: &[Member], ports: &[RdmaPort]) -> Result<Vec<NcclRun>, Error> {
    let (equipped, lacking): (Vec<_>, Vec<_>) = members.iter().partition(|member| member.program.is_some());
    if !lacking.is_empty() {
        let nodes = nodeset::fold(lacking.iter().map(|member| &member.node));
        let reason =
            format!("nccl-tests' all_reduce_perf is not on the PATH of {nodes}; --setup can put it there");
        site.report.skipped.push(nccl_slow::RULE.skipped(reason));
    }
    let jobs: Vec<_> =
        if site.jobs.is_empty() { vec![None] } else { (0..site.jobs.len()).map(Some).collect() };
    let mut runs = Vec::new();
    for job in jobs {
        let held =
            job.and_then(|job| site.jobs[job].env.iter().find(|(name, _)| name == "SLURM_JOB_NODELIST"));
        let held = held.and_then(|(_, range)| nodeset::expand(range).ok());
        let is_held = |member: &&Member| {
            held.as_ref().is_none_or(|held| held.iter().any(|name| name == member.node.as_str()))
        };
        match equipped.iter().copied().filter(is_held).collect::<Vec<_>>()[..] {
            [] => {}
            [alone] => site
                .report
                .skipped
                .push(nccl_slow::RULE.skipped(format!("{} has no partner for NCCL", alone.node))),
            ref group => runs.extend(run(site, job, group, ports)?),
        }
    }
    Ok(runs)
}

fn run(
    site: &mut Site,
    job: Option<usize>,
    group: &[&Member],
    ports: &[RdmaPort],
) -> Result<Option<NcclRun>, Error> {
    let nodes: Vec<_> = group.iter().map(|member| member.node.to_string()).collect();
    let (range, count) = (nodeset::fold(&nodes), nodes.len());
    let in_slurm = if job.is_some() { fewest_gpus_in_slurm(site, &nodes)? } else { None };
    let each = group.iter().map(|member| member.gpus).chain(in_slurm).min().unwrap_or(1);
    // A step gets none of the GPUs that its job holds only by being exclusive.
    let gres = in_slurm.map(|_| format!(" --gres=gpu:{each}")).unwrap_or_default();
    site.connection.progress(&format!("running NCCL's all-reduce on {range}"));
    let job = job.map(|job| &site.jobs[job]);
    let (launcher, from) = match job {
        Some(_) => (
            format!(
                "srun --mpi=pmix --kill-on-bad-exit --cpu-bind=none --chdir=/ --nodelist={range} --nodes={count} --ntasks={count}{gres}"
            ),
            &site.connection.controller,
        ),
        None => {
            (format!("mpirun --bind-to none -x PATH -np {count} -host {}", nodes.join(",")), &group[0].node)
        }
    };
    let line = format!("{launcher} {} -b {BYTES} -e {BYTES} -g {each}", group[0].program.unwrap_or_default());
    let user = job.map_or_else(|| site.user_without_job(), |job| job.user.clone());
    let mut exec = Exec { user, ..site.command(line.split(' '), SECONDS) };
    exec.env.extend(job.iter().flat_map(|job| job.env.clone()));
    exec.env.extend(crate::launch::ROOT_MAY_RUN.map(|name| (name.to_owned(), "1".to_owned())));
    let output = site.run(from, exec)?.output;
    let told = parse(&output.stdout);
    if told.has_wrong_values || !output.succeeded() || told.bus_bandwidth.is_none() {
        let (what, why) = match output.stdout.lines().find(|line| line.contains("failure")) {
            _ if told.has_wrong_values => {
                ("gives wrong sums", "it counts values that are out of bounds".to_owned())
            }
            Some(line) => ("fails", line.trim().to_owned()),
            None => ("fails", output.complaint()),
        };
        let finding = bench_failed::finding(&format!("NCCL's all-reduce {what} on {range}"), &nodes, &why);
        site.report
            .findings
            .push(finding.fix("run it again with --setup 'export NCCL_DEBUG=INFO', or `beowright check`"));
        return Ok(None);
    }
    // Without MPI each node sums alone, and shows a splendid figure.
    if told.ranks < each * count {
        let reason = format!("all_reduce_perf on {range} does not span nodes; build it with MPI=1");
        site.report.skipped.push(nccl_slow::RULE.skipped(reason));
        return Ok(None);
    }
    let best_port = |node: &String| {
        ports
            .iter()
            .filter(|port| port.node == *node)
            .filter_map(|port| port.ceiling(Memory::Gpu))
            .reduce(f64::max)
    };
    let expected_bandwidth = nodes
        .iter()
        .map(best_port)
        .collect::<Option<Vec<_>>>()
        .and_then(|all| all.into_iter().reduce(f64::min));
    Ok(told.bus_bandwidth.map(|bus_bandwidth| NcclRun {
        nodes,
        gpus: told.ranks,
        bytes: BYTES,
        bus_bandwidth,
        expected_bandwidth,
    }))
}

/// `None` if Slurm gives one of them no GPU.
fn fewest_gpus_in_slurm(site: &Site, names: &[String]) -> Result<Option<usize>, Error> {
    let all = match site.slurm().nodes_in_detail() {
        Err(error) if error.kind == SlurmErrorKind::Failed => return Ok(None),
        answer => answer?,
    };
    let counts = all.iter().filter(|(status, _)| names.contains(&status.name)).map(|(_, detail)| detail.gpus);
    Ok(counts.min().filter(|&count| count > 0).map(|count| count as usize))
}

#[derive(Debug, PartialEq)]
struct Told {
    ranks: usize,
    /// Bytes a second.
    bus_bandwidth: Option<f64>,
    has_wrong_values: bool,
}

/// The table's columns change from release to release, and these lines do not.
fn parse(text: &str) -> Told {
    let lines = || text.lines().filter_map(|line| Some(line.strip_prefix('#')?.trim_start()));
    let number = |name: &str| -> Option<f64> {
        let rest = lines().find_map(|line| line.strip_prefix(name))?;
        rest.split_once(':')?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    };
    let ranks: HashSet<_> =
        lines().filter_map(|line| line.strip_prefix("Rank")?.split_whitespace().next()).collect();
    Told {
        ranks: ranks.len(),
        bus_bandwidth: number("Avg bus bandwidth").map(|gigabytes| gigabytes * 1e9),
        has_wrong_values: number("Out of bounds values").is_some_and(|count| count > 0.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_each_ran_alone_are_counted_once() {
        let run = |second_rank: u8, wrong: &str| {
            format!(
                "# Using devices\n#  Rank  0 Group  0 Pid   4211 on      gpu01 device  0 [0x1a] Tesla V100\n\
                 #  Rank  {second_rank} Group  0 Pid   3977 on      gpu02 device  0 [0x1a] Tesla V100\n#\n\
                 268435456 67108864 float sum -1 11890 22.58 22.58 0 11902 22.55 22.55 0\n\
                 # Out of bounds values : {wrong}\n# Avg bus bandwidth    : 22.5 \n"
            )
        };
        assert_eq!(
            parse(&run(1, "0 OK")),
            Told { ranks: 2, bus_bandwidth: Some(22.5e9), has_wrong_values: false }
        );
        assert_eq!(
            parse(&run(0, "3 FAILED")),
            Told { ranks: 1, bus_bandwidth: Some(22.5e9), has_wrong_values: true }
        );
    }
}
