//! What needs nodes with a kernel of their own, in labs of virtual machines.

mod check_machines;
mod check_rdma;
mod closed_shares;
mod findings;
#[allow(dead_code, reason = "the container tests use the rest")]
#[path = "../lab/harness.rs"]
mod harness;
mod lifecycle;
mod quotas;
mod rdma_bench;
mod roce;
mod three_pc;
mod umad;
