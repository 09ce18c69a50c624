//! Whether the node runs anything older than what it has installed.

use std::{fs, os::unix::fs::MetadataExt, path::Path, time::UNIX_EPOCH};

use super::kernel::Kernels;
use crate::{
    error::Result,
    process::run,
    procfs::{self, Process},
};

/// It is read from the node alone, so it holds whoever has installed the packages, and ends with the reboot.
pub fn reason() -> Result<Option<String>> {
    let kernels = Kernels::here();
    let kernel = kernels.newest().filter(|kernel| is_newer_than_boot(&format!("/boot/vmlinuz-{kernel}")));
    Ok(if let Some(kernel) = kernel {
        Some(format!("kernel {kernel} is new"))
    } else if is_newer_than_boot(&format!("/lib/modules/{}/modules.dep", kernels.running())) {
        Some("a driver is new".to_owned())
    } else if Path::new("/run/reboot-required").exists() {
        Some("a package asks for it".to_owned())
    } else {
        stale_service()?.map(|(unit, file)| format!("{unit} still runs the old {file}"))
    })
}

/// A package keeps its files' times of modification, so only the inode's time tells.
fn is_newer_than_boot(path: &str) -> bool {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    // A container begins with its first process.
    let boot = now - procfs::uptime() + Process::of(1).stat().map_or(0.0, |stat| stat.started);
    fs::metadata(path).is_ok_and(|found| found.ctime() as f64 > boot)
}

fn stale_service() -> Result<Option<(String, String)>> {
    let shown = run(&["systemctl", "show", "--property=Id,MainPID", "*.service"])?;
    let stale = |unit: &str| {
        let value = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key));
        let maps = Process::of(value("MainPID=")?.parse().ok()?).file("maps");
        Some((value("Id=")?.to_owned(), replaced_code(&maps)?.to_owned()))
    };
    Ok(shown.split("\n\n").filter_map(stale).min())
}

/// A program or library of the system's that has been replaced since the process mapped it.
fn replaced_code(maps: &str) -> Option<&str> {
    maps.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "r-xp", _, _, _, path, "(deleted)"]
            if ["/usr/", "/lib"].iter().any(|top| path.starts_with(top)) =>
        {
            Some(path.trim_end_matches(".dpkg-new"))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_replaced_code_of_the_system_counts() {
        let harmless = "1-2 r--p 0 8:1 7   /usr/lib/locale/locale-archive (deleted)\n\
            1-2 r-xp 0 0:1 7   /memfd:jit (deleted)\n1-2 r-xp 0 8:1 7   /usr/lib/libc.so.6\n";
        assert_eq!(replaced_code(harmless), None);
        let maps = format!("{harmless}1-2 r-xp 0 8:1 7   /usr/lib/libssl.so.3 (deleted)\n");
        assert_eq!(replaced_code(&maps), Some("/usr/lib/libssl.so.3"));
    }
}
