//! Works in other namespaces. Namespaces belong to threads, so each visit gets one and the caller stays put.

use std::{
    fs::{self, File},
    os::fd::AsRawFd,
    path::Path,
    process, thread,
};

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
};

use crate::error::{Context, Error};

pub const OWN_NETWORK: &str = "/proc/thread-self/ns/net";

pub fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work).doing("start a thread")?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn enter_network(namespace: &File) -> Result<(), Error> {
    setns(namespace, CloneFlags::CLONE_NEWNET).doing("enter the lab's network namespace")
}

/// Moves this thread to a new network namespace, which lasts as long as the returned file.
pub fn enter_new_network() -> Result<File, Error> {
    unshare(CloneFlags::CLONE_NEWNET).doing("create a network namespace")?;
    let namespace = File::open(OWN_NETWORK).at("open", Path::new(OWN_NETWORK))?;
    ip("link set lo up")?;
    Ok(namespace)
}

/// A network namespace that lasts as long as the returned file.
pub fn new_network() -> Result<File, Error> {
    on_own_thread(enter_new_network)
}

pub fn in_network<T: Send>(
    namespace: &File,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    on_own_thread(|| enter_network(namespace).and_then(|()| work()))
}

/// How other processes name a namespace that this one holds open.
pub fn path_of(namespace: &File) -> String {
    format!("/proc/{}/fd/{}", process::id(), namespace.as_raw_fd())
}

/// Sets a value below `net.ipv4` for this thread's namespace. A host that forbids it leaves the default.
pub fn tune(key: &str, value: &str) {
    let _ = fs::write(format!("/proc/sys/net/ipv4/{key}"), value);
}

/// Whatever it inherited from the host, this thread's namespace forwards nothing, answers ARP only for the
/// link's own addresses, and refuses as often as it is asked.
pub fn act_as_plain_host() {
    tune("ip_forward", "0");
    tune("conf/all/arp_ignore", "1");
    tune("icmp_ratemask", "0");
}

/// From here on, what this thread and its children mount is hidden from the host and ends with them.
pub fn enter_private_mounts() -> Result<(), Error> {
    unshare(CloneFlags::CLONE_NEWNS).doing("create a mount namespace")?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)
        .doing("detach a mount namespace from the host's")
}

/// Runs `ip` in this thread's network namespace. No word may hold a space.
pub fn ip(words: &str) -> Result<(), Error> {
    let mut ip = crate::tool::command("ip");
    crate::tool::output(ip.args(words.split(' ')), &format!("run `ip {words}` in the lab")).map(drop)
}
