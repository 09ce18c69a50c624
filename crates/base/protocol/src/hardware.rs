use serde::{Deserialize, Serialize};

/// A node's processors and memory, as declared or as found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    pub sockets: u32,
    pub cores_per_socket: u32,
    /// Hardware threads per core.
    pub threads: u32,
    /// Bytes.
    pub memory: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// The N of `/dev/nvidiaN`.
    pub minor: u32,
    /// As the driver words it.
    pub model: Option<String>,
}

const MIB: u64 = 1 << 20;

impl Hardware {
    pub fn cores(&self) -> u32 {
        self.sockets.saturating_mul(self.cores_per_socket)
    }

    pub fn memory_mib(&self) -> u64 {
        self.memory / MIB
    }

    /// The MiB left to jobs. The system keeps 512 MiB and 4%, but never more than a quarter.
    pub fn job_memory_mib(&self) -> u64 {
        let all = self.memory_mib();
        all - (512 + all / 25).min(all / 4)
    }
}
