//! The versions of the kernel, OFED, NVIDIA's driver and CUDA.

use std::path::Path;

use protocol::rdma::{NvidiaDriver, Stack, version_numbers};

use super::{attribute, children};

const MODULE_PREFIXES: [&str; 7] = ["ib_", "rdma_", "mlx", "nvidia", "nv_peer_mem", "nouveau", "gdrdrv"];

pub fn read(root: &Path) -> Stack {
    let mut modules = children(root.join("sys/module"));
    modules.retain(|(name, _)| MODULE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    let kernel = attribute(root, "proc/sys/kernel/osrelease").unwrap_or_default();
    Stack {
        has_kernel_headers: root.join(format!("lib/modules/{kernel}/build")).exists(),
        kernel,
        ofed: attribute(root, "usr/bin/ofed_info").map(|script| ofed_name(&script)),
        modules: modules.into_iter().map(|(name, folder)| (name, attribute(&folder, "version"))).collect(),
        nvidia: attribute(root, "proc/driver/nvidia/version").and_then(|text| nvidia_driver(&text)),
        cuda: ["usr/local/cuda/include/cuda.h", "usr/include/cuda.h"]
            .into_iter()
            .find_map(|header| cuda_version(&attribute(root, header)?)),
    }
}

/// `ofed_info` is a script that echoes its release.
fn ofed_name(script: &str) -> String {
    let mut words = script.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let name = words.find(|word| word.contains("OFED") && word.contains(|c: char| c.is_ascii_digit()));
    name.unwrap_or("OFED").to_owned()
}

fn nvidia_driver(text: &str) -> Option<NvidiaDriver> {
    let line = text.lines().next()?;
    let version = line.split_whitespace().find(|word| version_numbers(word).len() >= 2)?;
    Some(NvidiaDriver { version: version.to_owned(), is_open: line.contains("Open Kernel Module") })
}

fn cuda_version(header: &str) -> Option<String> {
    let number: u32 =
        header.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION")?.trim().parse().ok())?;
    Some(format!("{}.{}", number / 1000, number % 1000 / 10))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_their_makers_write_them() {
        let driver = |text| nvidia_driver(text).map(|driver| (driver.version, driver.is_open));
        let closed =
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 UTC 2023";
        let open = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  560.35.03  Release Build";
        assert_eq!(driver(closed), Some(("535.104.05".into(), false)));
        assert_eq!(driver(open), Some(("560.35.03".into(), true)));
        assert_eq!(cuda_version("/* x */\n#define CUDA_VERSION 12040\n").as_deref(), Some("12.4"));
        let script = "#!/bin/bash\n# OFED\nif [ \"X$1\" == \"X-s\" ]; then echo \"MLNX_OFED_LINUX-24.10-1.1.4.0:\"; fi";
        assert_eq!(ofed_name(script), "MLNX_OFED_LINUX-24.10-1.1.4.0");
    }
}
