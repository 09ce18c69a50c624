//! Switches nodes on and off. A node is on while its keeper holds the node's lock.

mod disk;
mod keeper;

use std::{
    fs::File,
    path::Path,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

pub use disk::Disk;
pub use keeper::keep;

use crate::{
    cgroup::Group,
    error::{Context, Error},
    layout::Node,
    ssh,
    state::{Home, Lab},
    switch, tool,
};

const POLL: Duration = Duration::from_millis(100);

pub fn is_on(home: &Home, node: &Node) -> bool {
    is_locked(&Disk::of(home, node).folder)
}

fn is_locked(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|folder| folder.try_lock_shared().is_err())
}

/// Starts the node's keeper, unless it runs already.
pub fn power_on(home: &Home, node: &Node) -> Result<(), Error> {
    if is_on(home, node) {
        return Ok(());
    }
    // A killed keeper leaves its container running.
    power_off(home, node)?;
    let disk = Disk::of(home, node);
    disk.create(home, node)?;
    // The keeper inherits the lock as its stdin, so there is no moment when it runs without it.
    let lock = File::open(&disk.folder).at("open", &disk.folder)?;
    lock.lock().at("lock", &disk.folder)?;
    let log = File::create(disk.log()).at("create", &disk.log())?;
    let mut keeper = home.internal("keep");
    keeper.args([&home.id, &node.name]);
    let mut keeper = Group::of_node(home, node.number).delegated(keeper);
    keeper.stdin(lock).stdout(log.try_clone().at("open", &disk.log())?).stderr(log);
    keeper.spawn().map(drop).doing(&format!("start {}", node.name))
}

pub fn power_off(home: &Home, node: &Node) -> Result<(), Error> {
    kill(&Group::of_node(home, node.number), || is_on(home, node))?;
    switch::unplug(home, node);
    Ok(())
}

pub fn power_off_all(home: &Home) -> Result<(), Error> {
    kill(&Group::all_of(home), || tool::entries(&home.nodes()).any(|entry| is_locked(&entry.path())))
}

/// A keeper that has only just started is not in its group yet, but it holds its lock.
fn kill(group: &Group, has_keeper: impl Fn() -> bool) -> Result<(), Error> {
    for _ in 0..300 {
        let had_keeper = has_keeper();
        group.destroy()?;
        if !had_keeper {
            return Ok(());
        }
        thread::sleep(POLL / 5);
    }
    Err("a process outside the lab's cgroups holds its lock").doing("stop a node")
}

/// Returns when each node has let its user in.
pub fn await_ssh(lab: &Lab, nodes: &[&Node]) -> Result<(), Error> {
    let home = lab.home();
    let patience = Duration::from_secs(90 + 6 * nodes.len() as u64);
    let deadline = Instant::now() + patience;
    let await_one = |node: &Node, attempt: &dyn Fn() -> Result<(), String>| loop {
        let Err(complaint) = attempt() else { return Ok(()) };
        let log = Disk::of(&home, node).log();
        let cause = if !is_on(&home, node) {
            format!("{} stopped while it was booting{}", node.name, tool::end_of_log(&log))
        } else if Instant::now() > deadline {
            format!("{} does not answer SSH after {} s{complaint}", node.name, patience.as_secs())
        } else {
            thread::sleep(POLL);
            continue;
        };
        let next = format!("read {}; `beowright lab down` discards the lab", log.display());
        return Err(Error::failed(cause, next));
    };
    for node in nodes {
        await_one(node, &|| Disk::of(&home, node).is_installed(node).then_some(()).ok_or_else(String::new))?;
    }
    ssh::write_known_hosts(lab)?;
    nodes.iter().try_for_each(|node| await_one(node, &|| log_in(lab, node)))
}

fn log_in(lab: &Lab, node: &Node) -> Result<(), String> {
    let mut ssh = ssh::command(&lab.dir);
    ssh.args([
        "-oBatchMode=yes",
        "-oConnectTimeout=20",
        "-oServerAliveInterval=10",
        "--",
        &node.name,
        "true",
    ]);
    match ssh.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(tool::last_lines(&String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!(": {error}")),
    }
}
