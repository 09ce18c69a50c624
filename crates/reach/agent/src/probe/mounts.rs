//! Which mounts do not answer.

use std::{collections::BTreeMap, io, path::Path};

use nix::errno::Errno;
use protocol::evidence::MountPoint;

use crate::probe::{background::Pending, files};

/// A node with automounted homes may have thousands, mostly of the same server.
const MOST_PROBED: usize = 200;

pub fn list() -> Vec<MountPoint> {
    crate::mounts::parse_with_options(&protocol::without_secrets(&crate::files::text("/proc/mounts")))
}

/// The result is a function that waits for them.
pub fn find_hung() -> impl FnOnce() -> BTreeMap<String, String> {
    let has_server = |point: &MountPoint| {
        point.mount.is_remote() || point.mount.kind.starts_with("fuse.") || point.mount.kind == "fuse"
    };
    let start = |point: MountPoint| {
        let path = point.mount.path.clone();
        (point.mount.path, Pending::of_files(move || files::room(Path::new(&path))))
    };
    let started: Vec<_> = list().into_iter().filter(has_server).take(MOST_PROBED).map(start).collect();
    || {
        let trouble = |(path, pending): (String, Pending<io::Result<_>>)| match pending.wait() {
            Ok(answer) => Some((path, answer.err().filter(is_lost_server)?.to_string())),
            Err(why) => Some((path, why)),
        };
        started.into_iter().filter_map(trouble).collect()
    }
}

/// As opposed to a user's own mount, which refuses root.
pub fn is_lost_server(error: &io::Error) -> bool {
    use Errno::*;
    matches!(
        error.raw_os_error().map(Errno::from_raw),
        Some(ESTALE | ENOTCONN | EIO | ETIMEDOUT | EHOSTDOWN | ESHUTDOWN)
    )
}
