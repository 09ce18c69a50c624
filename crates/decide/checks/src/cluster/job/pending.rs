use std::collections::HashSet;

use slurm::{
    nodes::NodeStatus,
    records::{self, Record},
};

use super::{Job, prolog};
use crate::{
    Finding, Rule,
    cluster::{
        case::Case,
        words::{duration, listed},
    },
};

pub const RULE: Rule = Rule {
    id: "job-pending",
    summary: "A job waits",
    effect: "`check --job ID` says for what. A wait that ends by itself is a note. One that needs someone to \
        act is a warning or an error.",
    detection: "Slurm's reason is held against the job's request, its partition, the nodes' states, the \
        reservations, the limits and the jobs ahead of it. The logs tell whether it was preempted and \
        requeued, or a prolog failed.",
    fix: "The finding names the option or the command. Faults of the nodes that it waits for stand before it.",
};

const JOBS_NAMED: usize = 5;

/// What it waits for, with the nodes whose faults may be the cause.
pub(super) fn judge(case: &Case, job: &Job) -> (Finding, Vec<String>) {
    let view = case.view().map(|(_, view)| view);
    let names: Vec<_> = job.text("Partition").split(',').collect();
    let mut partitions = view.into_iter().flat_map(|view| records::one_a_line(&view.partitions));
    let partition = partitions.find(|found| found.get("PartitionName").is_some_and(|name| name == names[0]));
    let mut nodes = view.and_then(|view| slurm::nodes::parse(&view.nodes).ok()).unwrap_or_default();
    let excluded: HashSet<_> = job.nodes("ExcNodeList").into_iter().collect();
    nodes.retain(|node| {
        node.partitions.iter().any(|name| names.contains(&name.as_str())) && !excluded.contains(&node.name)
    });

    let reason = job.get("Reason").unwrap_or("None");
    let waiting = Waiting { job, partition: partition.unwrap_or_default(), nodes };
    let has_failed_to_start = reason.contains("requeued") || reason == "JobHoldMaxRequeue";
    let finding = match has_failed_to_start.then(|| prolog::failure(case, job)).flatten() {
        Some(prolog::Failure { why, fix, nodes }) => RULE
            .error(format!("it is held after its start failed: {why}"))
            .on(nodes)
            .fix(format!("{fix}; then run `scontrol release {}`", job.id)),
        None => waiting.by_reason(reason).unwrap_or_else(|| waiting.for_nodes(reason)),
    };
    let suspects = finding.nodes.clone();
    (finding.seen(format!("Slurm's reason is {}", reason.replace('_', " "))), suspects)
}

struct Waiting<'a> {
    job: &'a Job<'a>,
    partition: Record,
    /// Those that it may run on.
    nodes: Vec<NodeStatus>,
}

struct Reservation {
    name: String,
    start: i64,
    end: i64,
    nodes: Vec<String>,
}

fn is_out(node: &NodeStatus) -> bool {
    node.drain || node.state == "down" || node.state == "unknown" || !node.responding
}

impl Waiting<'_> {
    fn of_partition(&self, key: &str) -> &str {
        self.partition.get(key).map_or("unknown", String::as_str)
    }

    fn when(&self, time: Option<i64>) -> String {
        time.map_or_else(
            || "at an unknown time".to_owned(),
            |time| format!("in {}", duration(time.saturating_sub(self.job.now).max(0))),
        )
    }

    /// `None` where it waits for nodes.
    fn by_reason(&self, reason: &str) -> Option<Finding> {
        let (job, id, name) = (self.job, &self.job.id, self.job.text("Partition"));
        let release = format!("run `scontrol release {id}`");
        Some(match reason {
            "JobHeldUser" => RULE.warning("its owner holds it").fix(release),
            "JobHeldAdmin" => RULE.warning("an administrator holds it").fix(format!("{release} as root")),
            "JobHoldMaxRequeue" => RULE
                .error("it is held after it was requeued too often")
                .fix(format!("repair its nodes, then {release}")),
            _ if reason.contains("requeued") => RULE
                .error("it is held after its start on a node failed")
                .on(job.get("BatchHost"))
                .fix(format!("read slurmd's log there, then {release}")),
            "BeginTime" => RULE
                .info(format!("it may begin only {}", self.when(job.number("EligibleTime"))))
                .fix(format!("wait, or run `scontrol update JobId={id} StartTime=now`")),
            "Dependency" => RULE
                .info(format!("it depends on {}", job.text("Dependency")))
                .fix(format!("wait, or run `scontrol update JobId={id} Dependency=`")),
            "DependencyNeverSatisfied" => RULE
                .error(format!("its dependency {} can never be met", job.text("Dependency")))
                .fix(format!("cancel it, or run `scontrol update JobId={id} Dependency=`")),
            "JobArrayTaskLimit" => RULE
                .info("its array runs as many tasks as its own % allows")
                .fix(format!("wait, or run `scontrol update JobId={id} ArrayTaskThrottle=N`")),
            "PartitionTimeLimit" => {
                let (asked, most) = (job.text("TimeLimit"), self.of_partition("MaxTime"));
                RULE.error(format!("it asks for {asked}, and the partition {name} allows {most}")).fix(
                    format!("run `scontrol update JobId={id} TimeLimit={most}`, or choose another partition"),
                )
            }
            "PartitionNodeLimit" => {
                let [least, most, all] =
                    ["MinNodes", "MaxNodes", "TotalNodes"].map(|key| self.of_partition(key));
                RULE.error(format!(
                    "it asks for {} nodes, which the partition {name} does not allow",
                    job.text("NumNodes")
                ))
                .seen(format!("it has {all} nodes, with MinNodes={least} and MaxNodes={most}"))
                .fix(format!("run `scontrol update JobId={id} NumNodes=N`, or choose another partition"))
            }
            "PartitionDown" | "PartitionInactive" => {
                RULE.warning(format!("the partition {name} is {}", self.of_partition("State"))).fix(format!(
                    "run `scontrol update PartitionName={name} State=UP`, or choose another partition"
                ))
            }
            "PartitionConfig" | "BadConstraints" | "MaxMemPerLimit" => RULE
                .error(format!("the partition {name} has no nodes that could ever meet its request"))
                .seen(self.request())
                .seen(self.largest())
                .fix("ask for less, drop --constraint, or choose another partition"),
            "Licenses" => RULE
                .info(format!("its licences {} are in use", job.text("Licenses")))
                .fix("wait; `scontrol show licenses` counts them"),
            "Reservation" => {
                let own = job.text("Reservation");
                let state = match self.reservations().find(|found| found.name == own) {
                    Some(found) if found.start <= job.now => "has no room for it now".to_owned(),
                    found => format!("opens {}", self.when(found.map(|found| found.start))),
                };
                RULE.info(format!("its reservation {own} {state}"))
                    .fix("wait, or submit it without --reservation")
            }
            _ if reason.starts_with("Reservation") && reason.to_lowercase().ends_with("deleted") => RULE
                .error("it is held, because its reservation was deleted")
                .fix(format!("run `scontrol update JobId={id} Reservation=`, then {release}")),
            "Constraints" => RULE
                .warning("no node with the features that it asks for is free for it")
                .seen(self.request())
                .fix("wait, or change --constraint; `sinfo -o '%N %f %t'` lists the features"),
            "InvalidAccount" | "InvalidQOS" | "AccountNotAllowed" | "QOSNotAllowed" => RULE
                .error(format!(
                    "it may not use the account {} with the QOS {} there",
                    job.text("Account"),
                    job.text("QOS")
                ))
                .fix("name another with --account or --qos; `sacctmgr show assoc` lists the user's"),
            _ if ["QOS", "Assoc", "Max"].iter().any(|start| reason.starts_with(start)) => {
                self.at_limit(reason)
            }
            _ if job.number("Priority") == Some(0) => {
                RULE.warning("Slurm holds it").fix(format!("remove the reason, then {release}"))
            }
            _ => return None,
        })
    }

    fn at_limit(&self, reason: &str) -> Finding {
        let budget = self.job.text("QOS").strip_prefix(protocol::Row::BUDGET_PREFIX);
        if let Some(account) = budget.filter(|_| reason.starts_with("QOSGrp") && reason.contains("Minutes")) {
            return RULE
                .warning(format!("the rest of the budget of {account} does not cover its time limit"))
                .seen(self.request())
                .seen(self.job.evidence.limits.join("\n"))
                .fix("wait for the account's other jobs or the next period, ask for less time, or raise the budget");
        }
        let owner = if reason.starts_with("Assoc") { "account" } else { "QOS" };
        let finding = if reason.contains("PerJob")
            || reason.contains("PerNode")
            || reason.starts_with("QOSMin")
        {
            RULE.error(format!("its request breaks the limit {reason} of its {owner}"))
                .fix("change the request, or the limit with `sacctmgr modify`")
        } else {
            RULE.warning(format!("the limit {reason} of its {owner} is reached"))
                .fix("wait for the user's other jobs, ask for less, or raise the limit (`per_user` in the cluster file)")
        };
        finding.seen(self.request()).seen(self.job.evidence.limits.join("\n"))
    }

    fn request(&self) -> String {
        let tres = ["ReqTRES", "TRES"].iter().find_map(|key| self.job.get(key)).unwrap_or("unknown");
        let more = ["TresPerNode", "TresPerJob", "Features", "ReqNodeList"]
            .iter()
            .filter_map(|key| Some(format!(", {key}={}", self.job.get(key)?)));
        format!("it asks for {tres} for {}{}", self.job.text("TimeLimit"), more.collect::<String>())
    }

    fn largest(&self) -> String {
        let most = |of: fn(&NodeStatus) -> u64| self.nodes.iter().map(of).max().unwrap_or(0);
        format!(
            "its {} nodes have at most {} CPUs and {} MiB each",
            self.nodes.len(),
            most(|node| node.cpus.into()),
            most(|node| node.memory_mib)
        )
    }

    fn for_nodes(&self, reason: &str) -> Finding {
        let job = self.job;
        let required: HashSet<_> = job.nodes("ReqNodeList").into_iter().collect();
        let (out, usable): (Vec<_>, Vec<_>) = self.nodes.iter().partition(|node| is_out(node));
        let usable_cpus: i64 = usable.iter().map(|node| i64::from(node.cpus)).sum();
        let is_short = job.number("NumNodes").unwrap_or(1) > usable.len() as i64
            || job.number("NumCPUs").unwrap_or(1) > usable_cpus;
        let is_unavailable = reason.starts_with("ReqNodeNotAvail")
            || reason.starts_with("Nodes_required")
            || reason == "NodeDown";
        let maintenance = self.reservation_in_the_way(&required);
        let among = |names: &HashSet<String>| -> Vec<_> {
            out.iter().filter(|node| names.contains(&node.name)).copied().collect()
        };
        let unavailable =
            reason.split_once("UnavailableNodes:").and_then(|(_, range)| nodeset::expand(range).ok());
        let has_choice = (required.len() as i64) < job.number("NumNodes").unwrap_or(1);
        let needed = match (among(&required), unavailable) {
            (named, _) if !named.is_empty() => named,
            _ if is_short => out,
            _ if !is_unavailable
                || !has_choice
                || maintenance.is_some()
                || reason.contains("May_be_reserved") =>
            {
                Vec::new()
            }
            (_, Some(unavailable)) => among(&HashSet::from_iter(unavailable)),
            (_, None) => out,
        };
        if !needed.is_empty() {
            let names = nodeset::fold(needed.iter().map(|node| &node.name));
            let finding = RULE
                .warning(format!("it needs nodes that are out of service: {names}"))
                .on(needed.iter().map(|node| &node.name));
            return finding.seen(self.request()).fix(format!(
                "repair them and run `beowright node resume {names}`, or ask for other or fewer nodes"
            ));
        }
        let is_for_room = is_unavailable || ["Resources", "Priority"].contains(&reason);
        match maintenance.filter(|_| is_unavailable || is_for_room && job.evidence.queue.is_empty()) {
            Some(Reservation { name, start, end, .. }) if start <= job.now => RULE
                .info(format!("its nodes are in the reservation {name}, which ends {}", self.when(Some(end))))
                .seen(self.request())
                .fix(format!("wait, or submit it with --reservation={name} if its owner may use that")),
            Some(Reservation { name, start, .. }) => RULE
                .warning(format!("it would not end before the reservation {name}, which begins {}", self.when(Some(start))))
                .seen(self.request())
                .fix(format!("shorten it with `scontrol update JobId={} TimeLimit=MINUTES`, or wait for the reservation's end", job.id)),
            None if is_for_room || reason == "None" => self.in_the_queue(reason, &usable, &required),
            None => RULE
                .info("it waits for something other than free nodes")
                .seen(self.request())
                .fix("look up the reason under JOB REASON CODES in `man squeue`"),
        }
    }

    fn reservations(&self) -> impl Iterator<Item = Reservation> {
        records::one_a_line(&self.job.evidence.reservations).filter_map(|found| {
            let [start, end] = ["StartTime", "EndTime"].map(|key| found.get(key)?.parse::<i64>().ok());
            let nodes = found.get("Nodes").and_then(|range| nodeset::expand(range).ok()).unwrap_or_default();
            Some(Reservation { name: found.get("ReservationName")?.clone(), start: start?, end: end?, nodes })
        })
    }

    fn reservation_in_the_way(&self, required: &HashSet<String>) -> Option<Reservation> {
        let job = self.job;
        let minutes = slurm::parse_minutes(job.text("TimeLimit")).ok().flatten();
        let end = minutes.map_or(i64::MAX, |minutes| job.now.saturating_add(i64::from(minutes) * 60));
        let own: HashSet<_> = match required.is_empty() {
            true => self.nodes.iter().map(|node| &node.name).collect(),
            false => required.iter().collect(),
        };
        self.reservations()
            .filter(|found| {
                job.get("Reservation") != Some(&found.name) && found.start < end && found.end > job.now
            })
            .filter(|found| found.nodes.iter().any(|name| own.contains(name)))
            .min_by_key(|found| found.start)
    }

    fn in_the_queue(&self, reason: &str, usable: &[&NodeStatus], required: &HashSet<String>) -> Finding {
        let job = self.job;
        let priority = job.number("Priority").unwrap_or(0).unsigned_abs();
        let ahead: Vec<_> = job
            .evidence
            .queue
            .iter()
            .filter(|other| !other.is_running && other.priority >= priority)
            .collect();
        let choices = || usable.iter().filter(|node| required.is_empty() || required.contains(&node.name));
        let free_cpus: i64 =
            choices().map(|node| i64::from(node.cpus.saturating_sub(node.cpus_allocated))).sum();
        let free_memory: u64 =
            choices().map(|node| node.memory_mib.saturating_sub(node.memory_allocated_mib)).sum();
        let (why, fix) = match reason {
            "Priority" => (
                format!(
                    "{} ahead of it in the queue",
                    if ahead.len() == 1 {
                        "1 job is".to_owned()
                    } else {
                        format!("{} jobs are", ahead.len())
                    }
                ),
                "wait; with a shorter --time, backfill may start it sooner",
            ),
            "None" => ("the scheduler has not looked at it yet".to_owned(), "check it again in a minute"),
            _ if job.number("NumCPUs").unwrap_or(1) > free_cpus => {
                ("other jobs hold the CPUs that it needs".to_owned(), "wait, or ask for fewer CPUs")
            }
            _ if self.memory_mib().is_some_and(|asked| asked > free_memory) => (
                "CPUs are free, but other jobs hold the memory that it needs".to_owned(),
                "wait, or ask for less with --mem",
            ),
            _ if self.request().contains("gpu") => (
                "other jobs hold the GPUs that it needs, or the CPUs beside them".to_owned(),
                "wait, or ask for fewer GPUs",
            ),
            _ => (
                "other jobs hold what it needs on each node".to_owned(),
                "wait, or ask for less on each node",
            ),
        };
        let mut finding = RULE
            .info(why)
            .seen(self.request())
            .seen(format!("free on its nodes: {free_cpus} CPUs and {free_memory} MiB"));
        let mut running: Vec<_> = job.evidence.queue.iter().filter(|other| other.is_running).collect();
        running.sort_by_key(|other| other.end.unwrap_or(i64::MAX));
        for other in running.into_iter().take(JOBS_NAMED) {
            finding = finding.seen(format!(
                "job {} of {} runs on {}, and must end {}",
                other.id,
                other.user,
                other.nodes,
                self.when(other.end)
            ));
        }
        if !ahead.is_empty() {
            finding = finding.seen(format!(
                "ahead of it: {}",
                listed(ahead.iter().take(JOBS_NAMED).map(|other| &other.id))
            ));
        }
        let start = job
            .number("StartTime")
            .map(|start| format!("Slurm expects it to start {}", self.when(Some(start))));
        finding.seen(start.unwrap_or_default()).fix(fix)
    }

    fn memory_mib(&self) -> Option<u64> {
        let tres = ["ReqTRES", "TRES"].iter().find_map(|key| self.job.get(key))?;
        let size = tres.split(',').find_map(|item| item.strip_prefix("mem="))?;
        Some(text::size::parse(size).ok()? >> 20)
    }
}
