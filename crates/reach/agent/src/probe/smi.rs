//! What we ask `nvidia-smi`, and how it words its answers.

/// Without the persistence daemon, it starts each GPU anew.
pub const SECONDS: u64 = 20;

/// For the monitor. The name is last, since it may hold a comma.
pub const READINGS: Query<9> = Query::of_gpus([
    "index",
    "uuid",
    "utilization.gpu",
    "memory.used",
    "memory.total",
    "temperature.gpu",
    "power.draw",
    "ecc.errors.uncorrected.volatile.total",
    "name",
]);
/// For `check`.
pub const HEALTH: Query<6> = Query::of_gpus([
    "pci.bus_id",
    "ecc.errors.uncorrected.volatile.total",
    "retired_pages.pending",
    "utilization.gpu",
    "pcie.link.gen.current",
    "pcie.link.gen.max",
]);
/// This and the next are apart from [`HEALTH`], since older drivers refuse them.
pub const REMAPPED_ROWS: Query<3> = Query {
    flag: "--query-remapped-rows",
    fields: ["gpu_bus_id", "remapped_rows.pending", "remapped_rows.failure"],
};
pub const NVLINK_FABRIC: Query<3> = Query::of_gpus(["fabric.state", "fabric.status", "pci.bus_id"]);

/// With any of these, no program on the node can use a GPU.
const FINDS_NONE: [&str; 4] = [
    "No devices were found",
    "couldn't communicate with the NVIDIA driver",
    "Driver Not Loaded",
    "Driver/library version mismatch",
];
/// They stand in place of a value. So do `N/A` and `Not Supported`, which are no fault.
const FAILURES: [&str; 4] = ["requires reset", "is lost", "Unknown Error", "ERR!"];

/// Its answer has a row of `N` cells for each GPU.
pub struct Query<const N: usize> {
    flag: &'static str,
    fields: [&'static str; N],
}

impl<const N: usize> Query<N> {
    const fn of_gpus(fields: [&'static str; N]) -> Self {
        Self { flag: "--query-gpu", fields }
    }

    /// `run` gets the command line.
    pub fn ask<T>(&self, run: impl FnOnce(&[&str]) -> T) -> T {
        let query = format!("{}={}", self.flag, self.fields.join(","));
        run(&["nvidia-smi", &query, "--format=csv,noheader,nounits"])
    }

    /// `None` for a line that is no row, such as a complaint.
    pub fn row<'a>(&self, line: &'a str) -> Option<[&'a str; N]> {
        Vec::from_iter(line.splitn(N, ',').map(str::trim)).try_into().ok()
    }
}

pub fn tells_of_a_lost_gpu(line: &str) -> bool {
    line.contains("Unable to determine the device handle") || line.contains("GPU is lost")
}

pub fn tells_of_no_gpu(line: &str) -> bool {
    FINDS_NONE.iter().any(|words| line.contains(words))
}

pub fn is_a_failure(cell: &str) -> bool {
    FAILURES.iter().any(|words| cell.contains(words))
}
