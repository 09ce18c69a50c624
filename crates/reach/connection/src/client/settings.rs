//! Slurm's version and settings.

use protocol::{Bytes, wire::Exec};
use slurm::{Version, accounting::Database};

use super::{Slurm, SlurmError};

impl Slurm<'_> {
    /// Of the commands. No daemon is asked.
    pub fn version(&self) -> Result<Option<Version>, SlurmError> {
        Ok(self.stdout(["scontrol", "--version"])?.parse().ok())
    }

    /// What slurmctld runs with, one `Key = Value` a line.
    pub fn settings(&self) -> Result<String, SlurmError> {
        self.stdout(["scontrol", "show", "config"])
    }

    /// The same of slurmdbd.
    pub fn database_settings(&self) -> Result<String, SlurmError> {
        self.stdout(["sacctmgr", "show", "config"])
    }

    /// How many records slurmctld has yet to hand to slurmdbd.
    pub fn database_backlog(&self) -> Result<Option<u64>, SlurmError> {
        let size = |line: &str| line.strip_prefix("DBD Agent queue size:")?.trim().parse().ok();
        Ok(self.stdout(["sdiag"])?.lines().find_map(size))
    }

    pub fn database_has_cluster(&self, name: &str) -> Result<bool, SlurmError> {
        Ok(!self
            .stdout(["sacctmgr", "--noheader", "--parsable2", "list", "cluster", name])?
            .trim()
            .is_empty())
    }

    /// That cluster's associations, and each QOS.
    pub fn database(&self, cluster: &str) -> Result<Database, SlurmError> {
        let [own, allowed_qos, qos] = Database::commands(cluster);
        let (own, allowed_qos) = (self.stdout(own)?, self.stdout(allowed_qos)?);
        self.parsed(qos, |qos| Database::parse(&[own, allowed_qos, qos.to_owned()]))
    }

    /// Why Slurm's own parser refuses this `slurm.conf`, if it does.
    pub fn objection_to(&self, conf: &Bytes) -> Result<Option<String>, SlurmError> {
        let env = vec![("SLURM_CONF".to_owned(), "/dev/stdin".to_owned())];
        let exec = Exec::new(["scontrol", "show", "aliases"], self.seconds);
        let output = self.output(Exec { env, stdin: conf.clone(), ..exec })?;
        Ok(output.stderr.contains("fatal:").then(|| output.complaint().replace("/dev/stdin", "slurm.conf")))
    }
}
