//! The feeds for Slurm, node health, GPUs and the job report.
