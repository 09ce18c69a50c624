//! Gathers what Slurm and the job's first node know of one job.

use checks::cluster::{Evidence, JobEvidence, Neighbour, Record};
use connection::{Error, JobsOf, LimitsOf, Place, Slurm};
use fleet::Fleet;
use protocol::{
    Problem,
    evidence::SlurmConf,
    wire::{Exec, Output},
};
use slurm::records::{self, Record as Fields};

const SECONDS: u64 = 15;
const LINES_READ: &str = "6";

/// Users by job id.
type Owners = std::collections::HashMap<String, String>;

/// A node that has a `slurm.conf`, and runs commands in the environment that goes with it.
#[derive(Clone, Copy)]
pub(super) struct SlurmNode<'a> {
    pub fleet: &'a Fleet,
    pub record: &'a Record,
    pub conf: &'a SlurmConf,
}

impl<'a> SlurmNode<'a> {
    pub fn on(fleet: &'a Fleet, record: &'a Record) -> Option<Self> {
        Some(Self { fleet, record, conf: record.found.as_ref().ok()?.conf.as_ref().ok()? })
    }

    /// A controller whose Slurm has answered.
    pub fn on_controller(fleet: &'a Fleet, evidence: &'a Evidence) -> Option<Self> {
        let answered = |record: &&Record| {
            let view = record.found.as_ref().ok().and_then(|found| found.inventory.as_ref()?.view.as_ref());
            view.is_some_and(Result::is_ok)
        };
        Self::on(fleet, evidence.nodes.iter().find(answered)?)
    }

    pub fn slurm(&self) -> Slurm<'a> {
        let place = Place::Node(self.fleet, &self.record.expected.name);
        Slurm::at(place).with_env(self.conf.environment.clone()).within(SECONDS)
    }

    pub fn exec(&self, argv: &[&str], seconds: u64) -> Exec {
        Exec { env: self.conf.environment.clone(), ..Exec::new(argv, seconds) }
    }

    pub fn call(&self, exec: Exec) -> Result<Output, String> {
        self.fleet.call(&self.record.expected.name, exec).map_err(|fault| fault.to_string())
    }

    /// Empty where it fails.
    fn stdout(&self, argv: &[&str]) -> String {
        self.call(self.exec(argv, SECONDS))
            .ok()
            .filter(Output::succeeded)
            .map(|output| output.stdout)
            .unwrap_or_default()
    }
}

pub fn check_id(id: &str) -> Result<(), Error> {
    let is_number =
        |part: &str| (1..=10).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    if id.splitn(2, ['_', '+']).all(is_number) {
        return Ok(());
    }
    Err(Error::Usage(Problem::new(
        format!("{id:?} is not a job's id"),
        "give one such as 4711, or 4711_3 for a task of an array",
    )))
}

pub fn look_up(fleet: &Fleet, evidence: &Evidence, id: &str) -> Result<JobEvidence, Error> {
    let mut job = JobEvidence::default();
    // Then the findings say why Slurm does not answer.
    let Some(controller) = SlurmNode::on_controller(fleet, evidence) else { return Ok(job) };
    // A job's record holds its owner's own text, so ids and owners come from an answer that holds nothing else.
    let owners = controller.slurm().job_owners(id).unwrap_or_default();
    job.fields = fields(controller, id, &owners).ok_or_else(|| {
        let next = "check the id with `squeue` or `sacct`";
        Error::Usage(Problem::new(format!("Slurm knows no job {id}, and its history has none"), next))
    })?;
    let get = |key: &str| job.fields.get(key).map_or("", String::as_str);
    job.controller_log = preemptions(controller, get("JobId"));
    if get("JobState") == "SUSPENDED" {
        job.queue = queue(controller, JobsOf::Nodes(get("NodeList")), get("JobId"));
    }
    if get("JobState") == "PENDING" {
        job.queue = queue(controller, JobsOf::Partition(get("Partition")), get("JobId"));
        job.reservations = controller.slurm().reservations().unwrap_or_default();
        if ["QOS", "Assoc", "Max"].iter().any(|start| get("Reason").starts_with(start)) {
            job.limits = limits(controller, get("UserId").split('(').next().unwrap_or_default());
        }
        return Ok(job);
    }
    let first = nodeset::expand(get("NodeList")).unwrap_or_default().into_iter().next();
    let record = evidence.nodes.iter().find(|record| Some(record.expected.name.as_str()) == first.as_deref());
    if let Some(node) = record
        .and_then(|record| SlurmNode::on(fleet, record))
        .filter(|_| !["RUNNING", "COMPLETED"].contains(&get("JobState")))
    {
        let owner = owners.get(get("JobId")).cloned();
        let as_owner =
            |argv: &[&str]| Some(node.call(Exec { user: Some(owner.clone()?), ..node.exec(argv, 5) }));
        let error_file = Some(get("StdErr")).filter(|path| path.starts_with('/'));
        job.error_file = error_file.and_then(|path| {
            as_owner(&["sh", "-c", "[ -f \"$1\" ] && tail -c 1500 \"$1\" | tail -n $0", LINES_READ, path])
        });
        let folder = node.call(node.exec(&["stat", "--", get("WorkDir")], 5)).ok();
        job.has_folder =
            folder.filter(|output| !output.timed_out).map(|output| !output.stderr.contains("No such file"));
        job.log = log_lines(node, get("JobId"));
    }
    Ok(job)
}

/// Of an array, a task that has failed, else one that waits.
fn fields(controller: SlurmNode, id: &str, owners: &Owners) -> Option<Fields> {
    let show = || {
        let mut found = controller.slurm().job_records(id).unwrap_or_default();
        found.retain(|job| job.get("JobId").is_some_and(|id| owners.contains_key(id)));
        found
    };
    let mut found = show();
    let is = |job: &Fields, key: &str, value: &str| job.get(key).is_some_and(|own| own == value);
    if found.iter().any(|job| is(job, "JobState", "PENDING") && is(job, "Reason", "None")) {
        // The scheduler gives a new job its reason within three seconds.
        std::thread::sleep(std::time::Duration::from_secs(3));
        found = show();
    }
    if found.is_empty() {
        found = from_history(controller, id);
    }
    let calm = |job: &Fields| {
        ["PENDING", "RUNNING", "COMPLETED"].iter().position(|state| is(job, "JobState", state))
    };
    found.into_iter().min_by_key(calm)
}

fn from_history(controller: SlurmNode, id: &str) -> Vec<Fields> {
    if controller.conf.has("AccountingStorageType", "slurmdbd") {
        return controller.slurm().past_job_records(id).unwrap_or_default();
    }
    let Some(log) =
        controller.conf.get("JobCompLoc").filter(|_| controller.conf.has("JobCompType", "filetxt"))
    else {
        return Vec::new();
    };
    let pattern = match id.split_once('_') {
        Some((array, task)) => format!(" ArrayJobId={array} ArrayTaskId={task} "),
        None => format!("^JobId={id} "),
    };
    // Ids are used again, and a requeued job has a line for each run.
    Vec::from_iter(
        records::one_a_line(&controller.stdout(&["grep", "--text", "-e", &pattern, "--", log])).last(),
    )
}

fn queue(controller: SlurmNode, of: JobsOf, own_id: &str) -> Vec<Neighbour> {
    let jobs = controller.slurm().running_and_pending(of).unwrap_or_default();
    jobs.into_iter().filter(|job| job.id != own_id).collect()
}

/// Each QOS and each of the user's associations that has any.
fn limits(controller: SlurmNode, user: &str) -> Vec<String> {
    let lines = |(kind, of)| {
        let limited = controller.slurm().limits(of).unwrap_or_default();
        limited.into_iter().map(move |(name, limits)| format!("the {kind} {name} has {}", limits.join(" ")))
    };
    [("QOS", LimitsOf::EachQos), ("account", LimitsOf::User(user))].into_iter().flat_map(lines).collect()
}

/// A requeue wipes a preemption from the job's record, so only slurmctld's log has it.
fn preemptions(controller: SlurmNode, id: &str) -> Vec<String> {
    const SCRIPT: &str = r#"if [ -n "$1" ]; then tail -c 64M -- "$1"; else journalctl -u slurmctld -n 200000 -o cat; fi |
        grep --text --extended-regexp -e "$0" | tail -n 8"#;
    // A task of an array, or a part of a job, has its own id in brackets.
    let pattern = format!(r"(preempted|Requeuing) JobId=({id}|[0-9]+[_+][0-9]+\({id}\))( |$)");
    let log = controller.conf.get("SlurmctldLogFile").unwrap_or_default();
    let lines = controller.stdout(&["sh", "-c", SCRIPT, &pattern, log]);
    lines.lines().map(|line| line.split_once("] ").map_or(line, |(_, text)| text).to_owned()).collect()
}

fn log_lines(node: SlurmNode, id: &str) -> Vec<String> {
    let name = node.record.expected.name.as_str();
    let Some(log) = node.conf.get("SlurmdLogFile").map(|path| path.replace("%n", name).replace("%h", name))
    else {
        return Vec::new();
    };
    let pattern = format!(r"(\[{id}\.|[Jj]ob(Id=| ){id}\b).*error|error.*[Jj]ob(Id=| ){id}\b");
    let lines = node.stdout(&[
        "grep",
        "--text",
        "--extended-regexp",
        "--max-count",
        LINES_READ,
        "-e",
        &pattern,
        "--",
        &log,
    ]);
    lines.lines().map(|line| line.split_once("] ").map_or(line, |(_, text)| text).to_owned()).collect()
}
