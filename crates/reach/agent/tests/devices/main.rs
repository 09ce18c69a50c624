//! The rules on adapters and GPUs, from made-up files and made-up output of programs to the findings.

mod gpus;
mod pcie;
mod ports;
mod rig;
mod subnet;
mod traffic;
