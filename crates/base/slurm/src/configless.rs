//! The files that slurmctld serves besides `slurm.conf`, `cgroup.conf` and `gres.conf`.

/// Commands such as `srun` read these too.
pub const FOR_ALL: [&str; 6] =
    ["plugstack.conf", "topology.conf", "topology.yaml", "oci.conf", "cli_filter.lua", "scrun.lua"];
pub const FOR_SLURMD: [&str; 5] =
    ["job_container.conf", "namespace.yaml", "mpi.conf", "acct_gather.conf", "helpers.conf"];

/// Takes the value of `SlurmctldParameters`.
pub fn is_enabled_by(parameters: &str) -> bool {
    parameters.to_ascii_lowercase().contains("enable_configless")
}
