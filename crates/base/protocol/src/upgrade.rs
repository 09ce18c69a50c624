//! The requests that take a node from one release of Slurm to a later one.

use serde::{Deserialize, Serialize};

use crate::{Service, slurm_source::PackageSet, wire::Converge};

/// The accounting database as it was before its conversion. slurmdbd cannot start while this file exists, so loading
/// it again loses nothing.
pub const DUMP: &str = "/var/lib/beowright/upgrade/database.sql.gz";

/// The conversion of the accounting database.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conversion {
    /// The path of `slurmdbd.conf`.
    pub settings: String,
    pub by: NewSlurmdbd,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum NewSlurmdbd {
    /// Under a prefix.
    Program(String),
    /// In these packages of a set that the node has.
    Packaged { set: PackageSet, names: Vec<String> },
    /// It comes with the node's other packages.
    Distribution,
}

/// Converts the database while the old slurmctld goes on, and leaves slurmdbd stopped. The answer is `false`, and
/// nothing has changed, where the new slurmdbd cannot run before it is installed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConvertDatabase {
    pub conversion: Conversion,
    /// The old slurmdbd is still installed, so after a failure it gets its database back.
    pub may_go_back: bool,
}

/// Puts the new Slurm in place and starts its daemons. The node finishes this even if the connection ends.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SwitchSlurm {
    pub installation: Converge,
    pub database: DatabaseWork,
    pub daemons: Vec<Service>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum DatabaseWork {
    None,
    Converted,
    /// Between the installation and the start of the daemons.
    Due(Conversion),
}

/// Stops the shells of batch jobs, so that they start no `srun` meanwhile. What they have started runs on.
/// They continue after `HoldScripts(false)`, or when the agent ends.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HoldScripts(pub bool);
