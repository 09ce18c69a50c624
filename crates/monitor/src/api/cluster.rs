use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, Alert, AlertKind, Count, Dated, Health, Link, PortRef, Seen, Severity, Source};
use crate::feed;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Nodes {
    /// Those of `slurm`, `health` and `gpus` that this site has.
    pub sources: Vec<Source>,
    /// All that any of them knows, by name.
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub name: String,
    /// The worst of its alerts and findings; `unknown` if it could not be asked, or its cable is unreachable.
    pub health: Health,
    /// That of `slurm` and `jobs`, or else of the source that knows it.
    pub seen: Seen,
    pub slurm: Option<feed::Node>,
    /// Why its health or its GPUs could not be read.
    pub unreachable: Option<String>,
    /// The summaries of its alerts.
    pub troubles: Vec<String>,
    pub alerts: Vec<AlertRef>,
    /// The ids of those that run on it. A guest gets none where Slurm keeps jobs private.
    pub jobs: Vec<String>,
    pub gpus: Vec<Dated<feed::Gpu>>,
    /// Its ports on the fabric.
    pub ports: Vec<Address>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AlertRef {
    pub id: u64,
    pub kind: AlertKind,
    pub subnet: Option<String>,
    pub summary: String,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobQuery {
    /// Such as `running` or `pending`.
    pub state: Option<String>,
    pub user: Option<String>,
    pub offset: Option<usize>,
    /// The default is all.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Jobs {
    /// `null` at a site without Slurm.
    pub source: Option<Source>,
    /// Before `offset` and `limit`.
    pub total: usize,
    pub note: String,
    /// Running ones first.
    pub jobs: Vec<Job>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    #[serde(flatten)]
    pub job: feed::Job,
    /// Its clock stands at this time.
    pub seen: Seen,
    /// `null` unless it runs, and the forwarding tables and its adapters are known.
    pub crossing: Option<Crossing>,
    /// These three are those of `crossing` as numbers, which may be lower bounds.
    pub link_count: Option<u64>,
    pub sick_link_count: Option<u64>,
    pub link_errors: Option<u64>,
}

/// What a job's paths cross.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Crossing {
    pub links: Count,
    /// Those with an error or a warning.
    pub sick: Count,
    /// Their physical errors within the last hour.
    pub errors: Count,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct JobDetail {
    pub job: Job,
    /// Those that name it.
    pub alerts: Vec<Alert>,
    pub note: String,
    /// The sickest first.
    pub links: Vec<Link>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JobRef {
    pub id: String,
    pub name: String,
    pub user: String,
}

impl From<&feed::Job> for JobRef {
    fn from(job: &feed::Job) -> Self {
        Self { id: job.id.clone(), name: job.name.clone(), user: job.user.clone() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// Those that make findings.
    pub sources: Vec<Source>,
    /// The worst first.
    pub findings: Vec<Dated<Finding>>,
    pub skipped: Vec<Skipped>,
}

/// As in `check --json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// A source's name.
    pub source: String,
    pub rule: String,
    pub severity: Severity,
    pub nodes: Vec<String>,
    /// The first of the ports that it explains.
    pub ports: Vec<PortRef>,
    pub message: String,
    pub evidence: String,
    pub fix: String,
    pub symptoms: Vec<String>,
    #[serde(skip)]
    pub variant: Option<checks::Variant>,
}

impl Finding {
    pub fn new(source: &str, finding: &checks::Finding, ports: Vec<PortRef>) -> Self {
        let checks::Finding { rule, severity, nodes, message, evidence, fix, symptoms, variant, .. } =
            finding.clone();
        let (source, severity) = (source.to_owned(), severity.into());
        Self { source, rule, severity, nodes, ports, message, evidence, fix, symptoms, variant }
    }
}

/// A rule that could not look.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub source: String,
    pub rule: String,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// `null` at a site without a job history.
    pub source: Option<Source>,
    /// The document of `jobs report --json`.
    pub report: Option<serde_json::Value>,
}
