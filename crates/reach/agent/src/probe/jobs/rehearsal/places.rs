//! The steps that use a file, a folder or a device.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
};

use nix::{
    sys::statvfs::{FsFlags, statvfs},
    unistd::{AccessFlags, access},
};
use protocol::evidence::{Need, Step, StepOutcome};

use super::script::{Part, Scene, outcome_of};
use crate::probe::{
    background::Pending,
    files,
    folders::{BLOCK, write_and_forget},
};

/// Open MPI takes this much for two ranks.
const SHARED_MEMORY: usize = 8 << 20;
const TEMPORARY: usize = 1 << 20;
/// The C library and MPI read them, and say little when they cannot.
const READ_BY_ALL: [(&str, Need); 8] = [
    ("/etc/passwd", Need::Always),
    ("/etc/group", Need::Always),
    ("/etc/hosts", Need::LikePeers),
    ("/etc/nsswitch.conf", Need::LikePeers),
    ("/etc/ld.so.cache", Need::LikePeers),
    ("/proc/cpuinfo", Need::Always),
    ("/proc/meminfo", Need::Always),
    ("/sys/devices/system/cpu/online", Need::LikePeers),
];

type Work = fn(&Path) -> io::Result<()>;

/// The result is a function that waits for them.
pub fn start(part: &Part) -> impl FnOnce() -> Scene + use<> {
    let mut started = Vec::new();
    let mut add = |action: String, need: Need, place: &str, work: Work| {
        let path = Path::new(place).to_owned();
        let pending = Pending::of_files(move || {
            let outcome = match work(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && need != Need::Always => {
                    StepOutcome::Absent(error.to_string())
                }
                Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                    let room = files::room(&path).ok().map(|room| {
                        let [free, all] = [room.free_bytes, room.total_bytes].map(text::size::in_words);
                        format!("; {free} of {all} are free")
                    });
                    StepOutcome::Failed(format!("{error}{}", room.unwrap_or_default()))
                }
                result => outcome_of(result),
            };
            (outcome, described(&path))
        });
        started.push((
            Step { action, need, place: Some(place.to_owned()), outcome: StepOutcome::Slow },
            pending,
        ));
    };
    let write: Work = |path| write_and_forget(path, BLOCK);
    if let Some(stage) = &part.node {
        add("write to the device /dev/null".into(), Need::Always, "/dev/null", discard);
        for path in ["/dev/zero", "/dev/urandom"] {
            add(format!("read the device {path}"), Need::Always, path, |path| read(path, is_device));
        }
        let conf = stage.conf.as_deref().map(|path| (path, Need::Always));
        for (path, need) in READ_BY_ALL.into_iter().chain(conf) {
            add(format!("read {path}"), need, path, |path| read(path, |_| Ok(())));
        }
        add("write 1 MiB in /tmp".into(), Need::Always, "/tmp", |path| write_and_forget(path, TEMPORARY));
        let shared_memory: Work = |path| write_and_forget(path, SHARED_MEMORY);
        add("write 8 MiB in /dev/shm".into(), Need::Always, "/dev/shm", shared_memory);
        add("write in /var/tmp".into(), Need::LikePeers, "/var/tmp", write);
        add("open a terminal".into(), Need::Always, "/dev/ptmx", open_terminal);
        if let Some(spool) = &stage.spool {
            add(format!("run a batch script from {spool}"), Need::Always, spool, run_from);
        }
        for path in accelerators() {
            let may_use: Work = |path| Ok(access(path, AccessFlags::R_OK | AccessFlags::W_OK)?);
            add(format!("use the device {path}"), Need::LikePeers, &path, may_use);
        }
    }
    for share in &part.shares {
        add(format!("write in the share {share}"), Need::Share, share, write);
    }
    add("write in the home folder".into(), Need::Home, &part.user.home, write);
    || {
        let mut scene = Scene::default();
        for (step, pending) in started {
            let (outcome, surroundings) = pending.wait().unwrap_or((StepOutcome::Slow, BTreeMap::new()));
            scene.add(Scene { steps: vec![Step { outcome, ..step }], surroundings });
        }
        scene
    }
}

/// They are not opened, since a sick driver would block that.
fn accelerators() -> Vec<String> {
    let is_used = |path: &std::path::PathBuf| {
        let name = files::name(path);
        let kind = name.trim_end_matches(|c: char| c.is_ascii_digit());
        ["uverbs", "rdma_cm", "nvidia", "nvidiactl", "nvidia-uvm"].contains(&kind)
    };
    let all = ["/dev", "/dev/infiniband"].into_iter().flat_map(files::entries);
    all.filter(is_used).map(|path| path.to_string_lossy().into_owned()).collect()
}

fn is_device(path: &Path) -> io::Result<()> {
    let is_device = fs::metadata(path)?.file_type().is_char_device();
    if is_device { Ok(()) } else { Err(io::Error::other("it is not a device")) }
}

fn discard(path: &Path) -> io::Result<()> {
    is_device(path)?;
    File::options().read(true).write(true).open(path)?.write_all(b"\n")
}

fn read(path: &Path, first: Work) -> io::Result<()> {
    first(path)?;
    File::open(path)?.read(&mut [0; 8]).map(drop)
}

fn open_terminal(_: &Path) -> io::Result<()> {
    Ok(nix::pty::openpty(None, None).map(drop)?)
}

/// slurmd puts a job's script there. It makes the folder when it starts.
fn run_from(spool: &Path) -> io::Result<()> {
    match access(spool, AccessFlags::X_OK) {
        Err(nix::errno::Errno::ENOENT) => Ok(()),
        Ok(()) if statvfs(spool)?.flags().contains(FsFlags::ST_NOEXEC) => {
            Err(io::Error::other("its file system is mounted with noexec"))
        }
        result => Ok(result?),
    }
}

/// The kind, mode and owner of a path and of the folders above it, as far as the user can see them.
pub fn described(path: &Path) -> BTreeMap<String, String> {
    let describe = |part: &Path| {
        let found = match fs::metadata(part) {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Some("absent".to_owned()),
            Err(_) => return None,
        };
        let kind = match found.file_type() {
            kind if kind.is_dir() => "a folder",
            kind if kind.is_char_device() => "a device",
            kind if kind.is_socket() => "a socket",
            _ if found.len() == 0 && !part.starts_with("/proc") => "an empty file",
            _ => "a file",
        };
        let mut text =
            format!("{kind} of {}:{} with mode {:o}", found.uid(), found.gid(), found.mode() & 0o7777);
        if let Some(mount) = statvfs(part)
            .ok()
            .filter(|_| part == path && !part.starts_with("/proc") && !part.starts_with("/sys"))
        {
            let flags =
                [(FsFlags::ST_RDONLY, ", mounted read-only"), (FsFlags::ST_NOEXEC, ", mounted noexec")];
            text.extend(flags.into_iter().filter(|flag| mount.flags().contains(flag.0)).map(|flag| flag.1));
        }
        Some(text)
    };
    path.ancestors().filter_map(|part| Some((part.to_str()?.to_owned(), describe(part)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_file_in_a_devices_place_is_told_and_not_written() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(discard(file.path()).unwrap_err().to_string(), "it is not a device");
        assert!(described(file.path())[file.path().to_str().unwrap()].starts_with("an empty file of "));
        discard(Path::new("/dev/null")).unwrap();
    }
}
