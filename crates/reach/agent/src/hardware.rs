use std::{collections::HashSet, fs, path::Path};

use protocol::Hardware;

use crate::error::{At, Error, Result};

/// Reads sysfs and procfs under `root`.
pub fn discover(root: &Path) -> Result<Hardware> {
    let cpus = root.join("sys/devices/system/cpu");
    let (mut sockets, mut cores, mut threads) = (HashSet::new(), HashSet::new(), 0);
    for entry in fs::read_dir(&cpus).at("read", &cpus)?.flatten() {
        let read = |name: &str| fs::read_to_string(entry.path().join("topology").join(name));
        // Processors that are offline have no topology.
        if let (Ok(socket), Ok(siblings)) = (read("physical_package_id"), read("thread_siblings_list")) {
            sockets.insert(socket);
            cores.insert(siblings);
            threads += 1;
        }
    }
    let meminfo = root.join("proc/meminfo");
    let text = fs::read_to_string(&meminfo).at("read", &meminfo)?;
    let total =
        text.lines().find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok());
    let (Some::<u64>(kib), 1..) = (total, threads) else {
        return Err(Error::refused("the kernel shows no processors or no memory", "mount /sys and /proc"));
    };
    // Slurm needs equal sockets and equal cores, so uneven ones count as one socket and one thread.
    let (sockets, cores) = (sockets.len() as u32, cores.len() as u32);
    let sockets = if cores.is_multiple_of(sockets) { sockets } else { 1 };
    let threads = if threads % cores == 0 { threads / cores } else { 1 };
    Ok(Hardware { sockets, cores_per_socket: cores / sockets, threads, memory: kib << 10 })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each processor is its socket and its list of siblings.
    fn layout(processors: &[(u32, &str)]) -> (u32, u32, u32) {
        let root = tempfile::tempdir().unwrap();
        for (index, (socket, siblings)) in processors.iter().enumerate() {
            let topology = root.path().join(format!("sys/devices/system/cpu/cpu{index}/topology"));
            fs::create_dir_all(&topology).unwrap();
            fs::write(topology.join("physical_package_id"), socket.to_string()).unwrap();
            fs::write(topology.join("thread_siblings_list"), siblings).unwrap();
        }
        fs::create_dir(root.path().join("sys/devices/system/cpu/cpu99")).unwrap();
        fs::create_dir(root.path().join("proc")).unwrap();
        fs::write(root.path().join("proc/meminfo"), "MemTotal:  2048 kB\n").unwrap();
        let found = discover(root.path()).unwrap();
        assert_eq!(found.memory, 2 << 20);
        (found.sockets, found.cores_per_socket, found.threads)
    }

    #[test]
    fn hyper_threads_are_not_cores() {
        assert_eq!(layout(&[(0, "0,2"), (1, "1,3"), (0, "0,2"), (1, "1,3")]), (2, 1, 2));
    }

    #[test]
    fn mixed_cores_count_once_each() {
        assert_eq!(layout(&[(0, "0-1"), (0, "0-1"), (0, "2"), (0, "3")]), (1, 3, 1));
    }
}
