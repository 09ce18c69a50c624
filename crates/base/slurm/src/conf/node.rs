use super::Settings;
use crate::Error;

/// One node of a `NodeName` line.
#[derive(Debug, Clone)]
pub struct ConfNode {
    pub name: String,
    /// Shared by all nodes of the line.
    pub settings: Settings,
    pub(super) hostname: Option<String>,
    pub(super) address: Option<String>,
}

impl ConfNode {
    /// For `NodeAddr` and `NodeHostname`, this node's item of the line's range.
    pub fn get(&self, key: &str) -> Option<&str> {
        if key.eq_ignore_ascii_case("NodeAddr") {
            self.address.as_deref()
        } else if key.eq_ignore_ascii_case("NodeHostname") {
            self.hostname.as_deref()
        } else {
            self.settings.get(key)
        }
    }

    /// Sockets and cores per socket, inferred where the line leaves them out.
    pub fn layout(&self) -> (u32, u32) {
        let boards = self.count("Boards").unwrap_or(1);
        let cores = self.count("CoresPerSocket").unwrap_or(1);
        let per_socket = cores * self.threads();
        let sockets = self
            .count("SocketsPerBoard")
            .map(|per_board| per_board * boards)
            .or(self.count("Sockets"))
            .or(self.count("CPUs").filter(|cpus| cpus % per_socket == 0).map(|cpus| cpus / per_socket));
        (sockets.unwrap_or(boards), cores)
    }

    pub fn threads(&self) -> u32 {
        self.count("ThreadsPerCore").unwrap_or(1)
    }

    /// The CPUs that Slurm schedules: threads, unless `CPUs` is the number of cores or of sockets.
    pub fn cpus(&self) -> u32 {
        let (sockets, cores_per_socket) = self.layout();
        let cores = sockets.saturating_mul(cores_per_socket);
        let written = self.count("CPUs").filter(|cpus| [sockets, cores].contains(cpus));
        written.unwrap_or(cores.saturating_mul(self.threads()))
    }

    /// Slurm takes 0 for 1.
    fn count(&self, key: &str) -> Option<u32> {
        let count = u16::try_from(self.settings.find(key)?.number()?).ok()?;
        Some(count.max(1).into())
    }
}

/// Refuses hardware figures that Slurm could not read, so that none is silently taken for absent.
pub(super) fn check_numbers(line: &Settings) -> Result<(), Error> {
    let counts = ["CPUs", "Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore"]
        .map(|key| (key, u64::from(u16::MAX), "a whole number up to 65535"));
    let memory = ("RealMemory", u64::MAX >> 20, "a whole number of MiB, without a unit");
    for (key, most, wanted) in counts.into_iter().chain([memory]) {
        if let Some(setting) = line.find(key).filter(|setting| setting.number().is_none_or(|n| n > most)) {
            let found = crate::error::excerpt(&setting.value);
            return Err(Error::at(&setting.place, format!("{} must be {wanted}, not {found}", setting.key)));
        }
    }
    Ok(())
}
