//! The queue and the history of jobs.

use std::collections::HashMap;

use checks::cluster::Neighbour;
use protocol::wire::Exec;
use slurm::{
    queue::{self, Job},
    queue_detail,
    records::{self, Record},
};

use super::{Slurm, SlurmError};

const HISTORY_SECONDS: u64 = 600;

#[derive(Clone, Copy)]
pub enum JobsOf<'a> {
    /// As a range.
    Nodes(&'a str),
    Partition(&'a str),
}

#[derive(Clone, Copy)]
pub enum LimitsOf<'a> {
    EachQos,
    /// Each of that user's associations.
    User(&'a str),
}

impl Slurm<'_> {
    /// Every unfinished one.
    pub fn jobs(&self) -> Result<Vec<Job>, SlurmError> {
        self.parsed(queue::COMMAND, queue::parse)
    }

    /// `mark` parts the fields, so a job's owner must not be able to guess it. It needs `SLURM_TIME_FORMAT=%s`.
    pub fn jobs_in_detail(&self, mark: u64) -> Result<Vec<queue_detail::Job>, SlurmError> {
        self.parsed(queue_detail::command(mark), |text| queue_detail::parse(text, mark))
    }

    /// The id and the owner of each that waits because its partition can never run it.
    pub fn misfits(&self) -> Result<Vec<(String, String)>, SlurmError> {
        const REASONS: [&str; 3] = ["PartitionConfig ", "PartitionNodeLimit ", "PartitionTimeLimit "];
        let shown =
            self.stdout(["squeue", "--all", "--noheader", "--states=PENDING", "--format=%r %i %u"])?;
        let job = |line: &str| {
            let (id, user) = REASONS.iter().find_map(|reason| line.strip_prefix(reason))?.split_once(' ')?;
            Some((id.to_owned(), user.to_owned()))
        };
        Ok(shown.lines().filter_map(job).collect())
    }

    pub fn has_job_named(&self, name: &str, users: &[&str]) -> Result<bool, SlurmError> {
        let (named, owned) = (format!("--name={name}"), format!("--user={}", users.join(",")));
        Ok(!self.stdout(["squeue", "--all", "--noheader", &named, &owned])?.is_empty())
    }

    /// The id of each job that runs or is suspended there, and its end if it has one.
    pub fn job_ends(&self, range: &str) -> Result<Vec<(String, Option<i64>)>, SlurmError> {
        let argv = ["squeue", "--all", "--noheader", "--states=R,S", "--nodelist", range, "--format=%i %e"];
        Ok(pairs(&self.stdout_in_seconds(&argv)?)
            .map(|(id, end)| (id.to_owned(), end.parse().ok()))
            .collect())
    }

    /// The id and the start of each job that is on its nodes.
    pub fn job_starts(&self) -> Result<Vec<(String, i64)>, SlurmError> {
        let argv = ["squeue", "--all", "--noheader", "--states=R,S,ST,CF,CG", "--format=%i %S"];
        Ok(pairs(&self.stdout_in_seconds(&argv)?)
            .map(|(id, start)| (id.to_owned(), start.parse().unwrap_or(0)))
            .collect())
    }

    /// Users by job id, of one job or of each task of an array. The answer holds no text of a user's.
    pub fn job_owners(&self, id: &str) -> Result<HashMap<String, String>, SlurmError> {
        let shown = self.stdout(["squeue", "--noheader", "--states=all", "--format=%A %u", "--jobs", id])?;
        Ok(pairs(&shown).map(|(id, user)| (id.to_owned(), user.to_owned())).collect())
    }

    /// A job's own text can forge a record, so compare the ids with [`Self::job_owners`].
    pub fn job_records(&self, id: &str) -> Result<Vec<Record>, SlurmError> {
        Ok(records::jobs(&self.stdout(["scontrol", "show", "job", id])?))
    }

    /// From the accounting database, under the keys of [`Self::job_records`].
    pub fn past_job_records(&self, id: &str) -> Result<Vec<Record>, SlurmError> {
        const KEYS: [&str; 7] =
            ["JobId", "JobState", "ExitCode", "NodeList", "TimeLimit", "AllocTRES", "WorkDir"];
        let columns = "--format=JobIDRaw,State,ExitCode,NodeList,Timelimit,AllocTRES,WorkDir";
        let rows =
            self.stdout(["sacct", "--allocations", "--noheader", "--parsable2", columns, "--jobs", id])?;
        let record = |line: &str| {
            KEYS.map(str::to_owned).into_iter().zip(line.splitn(KEYS.len(), '|').map(str::to_owned)).collect()
        };
        Ok(rows.lines().map(record).collect())
    }

    pub fn running_and_pending(&self, of: JobsOf) -> Result<Vec<Neighbour>, SlurmError> {
        let (option, value) = match of {
            JobsOf::Nodes(range) => ("--nodelist", range),
            JobsOf::Partition(name) => ("--partition", name),
        };
        let argv = [
            "squeue",
            "--noheader",
            "--states=running,pending",
            "--format=%A|%u|%T|%Q|%e|%N|%P",
            option,
            value,
        ];
        let job = |line: &str| match line.split('|').collect::<Vec<_>>()[..] {
            [id, user, state, priority, end, nodes, partition] => Some(Neighbour {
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
        Ok(self.stdout(argv)?.lines().filter_map(job).collect())
    }

    /// From 23.02 on, the jobs of a scrontab need `with_cron`, and earlier releases do not know it.
    pub fn cancel(&self, ids: &[&str], with_cron: bool) -> Result<(), SlurmError> {
        self.stdout(["scancel"].iter().chain(with_cron.then_some(&"--cron")).chain(ids)).map(drop)
    }

    /// A header, and a row for each job that waited or ran in that span of seconds since 1970.
    pub fn history(&self, span: [i64; 2], columns: &str) -> Result<String, SlurmError> {
        self.sacct(span, &["-o", columns])
    }

    /// The ids of those that have one of these names, one a line.
    pub fn history_named(&self, span: [i64; 2], names: &[&str]) -> Result<String, SlurmError> {
        self.sacct(span, &["-n", "--name", &names.join(","), "-o", "JobID"])
    }

    fn sacct(&self, span: [i64; 2], flags: &[&str]) -> Result<String, SlurmError> {
        let [since, until] = span.map(|second| {
            jiff::Timestamp::from_second(second).unwrap_or_default().strftime("%FT%T").to_string()
        });
        // Without the last, sacct cuts a list of waiting tasks at 64 bytes.
        let env = [("TZ", "UTC"), ("SLURM_TIME_FORMAT", "%s"), ("SLURM_BITSTR_LEN", "0")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let sacct =
            Exec::new(["sacct", "-aXDP", "-S", &since, "-E", &until].iter().chain(flags), HISTORY_SECONDS);
        self.stdout_of(Exec { env: env.into(), ..sacct })
    }

    /// The name of each QOS or account that has limits, and those as `Key=value`.
    pub fn limits(&self, of: LimitsOf) -> Result<Vec<(String, Vec<String>)>, SlurmError> {
        const SHARED: &str = "GrpJobs,GrpTRES,GrpTRESMins,MaxTRES,MaxTRESPerNode,MaxWall";
        let show = |words: &[&str]| self.stdout(["sacctmgr", "--parsable2", "show"].iter().chain(words));
        let table = match of {
            LimitsOf::EachQos => show(&[
                "qos",
                &format!("format=Name,{SHARED},MinTRES,MaxJobsPU,MaxTRESPU,MaxJobsPA,MaxTRESPA"),
            ])?,
            LimitsOf::User(user) => {
                show(&["assoc", &format!("user={user}"), &format!("format=Account,{SHARED},MaxJobs")])?
            }
        };
        let header = table.lines().next().unwrap_or_default().split('|');
        let limited = |row: &str| {
            let set = header.clone().zip(row.split('|')).skip(1).filter(|(_, value)| !value.is_empty());
            let set: Vec<_> = set.map(|(key, value)| format!("{key}={value}")).collect();
            (!set.is_empty()).then(|| (row.split('|').next().unwrap_or_default().to_owned(), set))
        };
        Ok(table.lines().skip(1).filter_map(limited).collect())
    }
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(' '))
}
