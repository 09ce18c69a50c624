//! Slurm's file and output formats.
