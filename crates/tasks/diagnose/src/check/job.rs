//! Gathers what Slurm and the job's first node know of one job.

use checks::cluster::{Evidence, JobEvidence, Neighbour, Record};
use connection::Error;
use fleet::Fleet;
use protocol::{
    Problem,
    evidence::SlurmConf,
    wire::{Exec, Output},
};
use slurm::records::{self, Record as Fields};

const SECONDS: u64 = 15;
const LINES_READ: &str = "6";
const ACCOUNTED: [&str; 7] =
    ["JobId", "JobState", "ExitCode", "NodeList", "TimeLimit", "AllocTRES", "WorkDir"];

/// Users by job id.
type Owners = std::collections::HashMap<String, String>;

/// One node's Slurm commands.
#[derive(Clone, Copy)]
pub(super) struct Asker<'a> {
    pub fleet: &'a Fleet,
    pub record: &'a Record,
    pub conf: &'a SlurmConf,
}

impl<'a> Asker<'a> {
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
    let Some(controller) = Asker::on_controller(fleet, evidence) else { return Ok(job) };
    // A job's record holds its owner's own text, so ids and owners come from an answer that holds nothing else.
    let owners = controller.stdout(&["squeue", "--noheader", "--states=all", "--format=%A %u", "--jobs", id]);
    let owners: Owners = owners
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(id, user)| (id.into(), user.into()))
        .collect();
    job.fields = fields(controller, id, &owners).ok_or_else(|| {
        let next = "check the id with `squeue` or `sacct`";
        Error::Usage(Problem::new(format!("Slurm knows no job {id}, and its history has none"), next))
    })?;
    let get = |key: &str| job.fields.get(key).map_or("", String::as_str);
    job.controller_log = preemptions(controller, get("JobId"));
    if get("JobState") == "SUSPENDED" {
        job.queue = queue(controller, ["--nodelist", get("NodeList")], get("JobId"));
    }
    if get("JobState") == "PENDING" {
        job.queue = queue(controller, ["--partition", get("Partition")], get("JobId"));
        job.reservations = controller.stdout(&["scontrol", "--oneliner", "show", "reservation"]);
        if ["QOS", "Assoc", "Max"].iter().any(|start| get("Reason").starts_with(start)) {
            job.limits = limits(controller, get("UserId").split('(').next().unwrap_or_default());
        }
        return Ok(job);
    }
    let first = nodeset::expand(get("NodeList")).unwrap_or_default().into_iter().next();
    let record = evidence.nodes.iter().find(|record| Some(record.expected.name.as_str()) == first.as_deref());
    if let Some(node) = record
        .and_then(|record| Asker::on(fleet, record))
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
fn fields(controller: Asker, id: &str, owners: &Owners) -> Option<Fields> {
    let show = || {
        let mut found = records::jobs(&controller.stdout(&["scontrol", "show", "job", id]));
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

fn from_history(controller: Asker, id: &str) -> Vec<Fields> {
    if controller.conf.has("AccountingStorageType", "slurmdbd") {
        let columns = "--format=JobIDRaw,State,ExitCode,NodeList,Timelimit,AllocTRES,WorkDir";
        let rows = controller.stdout(&[
            "sacct",
            "--allocations",
            "--noheader",
            "--parsable2",
            columns,
            "--jobs",
            id,
        ]);
        let row = |line: &str| {
            ACCOUNTED
                .map(str::to_owned)
                .into_iter()
                .zip(line.splitn(ACCOUNTED.len(), '|').map(str::to_owned))
                .collect()
        };
        return rows.lines().map(row).collect();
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

fn queue(controller: Asker, [option, value]: [&str; 2], own_id: &str) -> Vec<Neighbour> {
    let argv =
        ["squeue", "--noheader", "--states=running,pending", "--format=%A|%u|%T|%Q|%e|%N|%P", option, value];
    let neighbour = |line: &str| match line.split('|').collect::<Vec<_>>()[..] {
        [id, user, state, priority, end, nodes, partition] if id != own_id => Some(Neighbour {
            id: id.to_owned(),
            user: user.to_owned(),
            is_running: state == "RUNNING",
            priority: priority.parse().ok()?,
            end: end.parse().ok(),
            nodes: nodes.to_owned(),
            partition: Some(partition.to_owned()),
        }),
        _ => None,
    };
    controller.stdout(&argv).lines().filter_map(neighbour).collect()
}

/// Each QOS and each of the user's associations that has any.
fn limits(controller: Asker, user: &str) -> Vec<String> {
    const SHARED: &str = "GrpJobs,GrpTRES,GrpTRESMins,MaxTRES,MaxTRESPerNode,MaxWall";
    let tables = [
        (
            "QOS",
            vec![
                "qos".to_owned(),
                format!("format=Name,{SHARED},MinTRES,MaxJobsPU,MaxTRESPU,MaxJobsPA,MaxTRESPA"),
            ],
        ),
        (
            "account",
            vec!["assoc".to_owned(), format!("user={user}"), format!("format=Account,{SHARED},MaxJobs")],
        ),
    ];
    let mut lines = Vec::new();
    for (kind, words) in &tables {
        let argv: Vec<_> =
            ["sacctmgr", "--parsable2", "show"].into_iter().chain(words.iter().map(String::as_str)).collect();
        let table = controller.stdout(&argv);
        let header = table.lines().next().unwrap_or_default().split('|');
        for row in table.lines().skip(1) {
            let set = header.clone().zip(row.split('|')).skip(1).filter(|(_, value)| !value.is_empty());
            let set: String = set.map(|(key, value)| format!(" {key}={value}")).collect();
            lines.extend(
                (!set.is_empty())
                    .then(|| format!("the {kind} {} has{set}", row.split('|').next().unwrap_or_default())),
            );
        }
    }
    lines
}

/// A requeue wipes a preemption from the job's record, so only slurmctld's log has it.
fn preemptions(controller: Asker, id: &str) -> Vec<String> {
    const SCRIPT: &str = r#"if [ -n "$1" ]; then tail -c 64M -- "$1"; else journalctl -u slurmctld -n 200000 -o cat; fi |
        grep --text --extended-regexp -e "$0" | tail -n 8"#;
    // A task of an array, or a part of a job, has its own id in brackets.
    let pattern = format!(r"(preempted|Requeuing) JobId=({id}|[0-9]+[_+][0-9]+\({id}\))( |$)");
    let log = controller.conf.get("SlurmctldLogFile").unwrap_or_default();
    let lines = controller.stdout(&["sh", "-c", SCRIPT, &pattern, log]);
    lines.lines().map(|line| line.split_once("] ").map_or(line, |(_, text)| text).to_owned()).collect()
}

fn log_lines(node: Asker, id: &str) -> Vec<String> {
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
