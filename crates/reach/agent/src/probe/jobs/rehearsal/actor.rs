//! The process that becomes the user.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::RwLock,
    thread,
    time::Duration,
};

use nix::{
    sched::{CloneFlags, setns},
    sys::{
        prctl,
        resource::{RLIM_INFINITY, Resource, setrlimit},
        signal::{SigSet, Signal, kill},
    },
    unistd::{Gid, Pid, Uid, setgid, setgroups, setuid},
};
use protocol::evidence::{Need, Probed, Rehearsal, StepOutcome};

use super::{
    commands, places,
    script::{Part, Role, SECONDS, Scene, User, outcome_of, step},
};
use crate::{
    probe::{background::Pending, jobs::table::Table},
    procfs::Process,
};

/// A job brings its soft limits from where it was submitted, but cannot go above slurmd's hard ones.
const LIMITS: [(&str, Resource); 6] = [
    ("Max processes", Resource::RLIMIT_NPROC),
    ("Max open files", Resource::RLIMIT_NOFILE),
    ("Max file size", Resource::RLIMIT_FSIZE),
    ("Max address space", Resource::RLIMIT_AS),
    ("Max data size", Resource::RLIMIT_DATA),
    ("Max stack size", Resource::RLIMIT_STACK),
];
/// Each is more than the later steps need at once, and less than any MPI job does.
const THREADS: usize = 96;
const FILES: usize = 200;
const MEMORY_MIB: usize = 256;

/// Reads its part from standard input, and prints the rehearsal.
pub fn rehearse() -> Probed<()> {
    let part: Part = serde_json::from_reader(io::stdin().lock()).map_err(|error| error.to_string())?;
    let mut scene = Scene::default();
    // What a script leaves in the background then stays below this process.
    let _ = prctl::set_child_subreaper(true);
    if let Some(slurmd) = part.slurmd {
        inherit(slurmd, &mut scene);
    }
    become_user(&part.user).map_err(|error| format!("cannot become {}: {error}", part.user.name))?;
    let groups: Vec<_> = part.user.groups.iter().map(|(name, gid)| format!("{name}({gid})")).collect();
    scene.surroundings.insert("the user's groups".to_owned(), groups.join(", "));
    scene.steps.push(step(format!("start {THREADS} threads"), Need::Always, outcome_of(start_threads())));
    if part.node.is_some() {
        let files = (0..FILES).map(|_| nix::unistd::dup(io::stdin())).collect::<Result<Vec<_>, _>>();
        let opened = outcome_of(files.map_err(io::Error::from));
        scene.steps.extend([
            step(format!("have {FILES} files open"), Need::Always, opened),
            step(format!("allocate {MEMORY_MIB} MiB"), Need::Always, outcome_of(allocate())),
        ]);
    }
    let has_room = scene.steps.iter().all(|step| step.outcome == StepOutcome::Passed);
    if has_room && part.role == Role::StandIn {
        // The person's part has these steps.
        scene.steps.clear();
        let own = part.clone();
        // It must be over in time to clean up before the agent ends this process.
        match Pending::start(SECONDS - 4, move || commands::perform(&own)).wait() {
            Ok(commands) => scene.add(commands),
            Err(_) => scene.steps.push(step("run programs", Need::LikePeers, StepOutcome::Slow)),
        }
    } else if has_room {
        let places = places::start(&part);
        let commands = commands::perform(&part);
        scene.add(places());
        if part.node.is_some() {
            scene.steps.push(step(
                "connect to its own node at 127.0.0.1",
                Need::Always,
                outcome_of(connect()),
            ));
        }
        scene.add(commands);
    }
    end_descendants();
    let Scene { steps, surroundings } = scene;
    let rehearsal = Rehearsal { user: part.user.name, groups: part.user.groups, steps, surroundings };
    serde_json::to_writer(io::stdout().lock(), &rehearsal).map_err(|error| error.to_string())
}

/// With `SIGTERM` first, so that they can remove their sockets.
fn end_descendants() {
    for round in 0..20 {
        let left = Table::read().living_below(std::process::id());
        if left.is_empty() {
            return;
        }
        let signal = if round < 5 { Signal::SIGTERM } else { Signal::SIGKILL };
        for pid in left {
            // It may have ended meanwhile.
            let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
        }
        thread::sleep(Duration::from_millis(50));
    }
}

/// What cannot be taken on, as when slurmd has just ended, stays as it is.
fn inherit(slurmd: u32, scene: &mut Scene) {
    let limits = Process::of(slurmd).limits();
    let namespace = format!("/proc/{slurmd}/ns/mnt");
    // Its unit may hide folders, or make them read-only.
    let has_own_mounts = fs::read_link(&namespace).ok() != fs::read_link("/proc/self/ns/mnt").ok()
        && File::open(namespace).is_ok_and(|file| setns(file, CloneFlags::CLONE_NEWNS).is_ok());
    let mounts = if has_own_mounts { "set by its unit" } else { "the system's" };
    scene.surroundings.insert("slurmd's mounts".to_owned(), mounts.to_owned());
    // A file that grows too large is then an error, and not the end of this process.
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    let (own, systems) = (Process::of(std::process::id()).limits(), Process::of(1).limits());
    let number = |limit: &String| limit.parse().unwrap_or(RLIM_INFINITY);
    for (name, resource) in LIMITS {
        let Some(((_, hard), (soft, _))) = limits.get(name).zip(own.get(name)) else { continue };
        let _ = setrlimit(resource, number(soft).min(number(hard)), number(hard));
        // The kernel derives the system's from the size of the memory.
        let is_systems = systems.get(name).is_some_and(|(_, usual)| usual == hard);
        let value = if is_systems && resource == Resource::RLIMIT_NPROC { "the system's" } else { hard };
        scene.surroundings.insert(format!("slurmd's {}", name.to_lowercase()), value.to_owned());
    }
}

fn become_user(user: &User) -> nix::Result<()> {
    setgroups(&user.groups.values().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    setgid(Gid::from_raw(user.gid))?;
    setuid(Uid::from_raw(user.uid))
}

/// The kernel counts them as it does processes.
fn start_threads() -> io::Result<()> {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write();
        let start = || thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, || drop(gate.read()));
        (0..THREADS).try_for_each(|_| start().map(drop))
    })
}

/// No page is touched, so nothing is taken from a job.
fn allocate() -> io::Result<()> {
    let mut memory = Vec::<u8>::new();
    memory.try_reserve_exact(MEMORY_MIB << 20).map_err(|_| io::Error::from(nix::errno::Errno::ENOMEM))?;
    std::hint::black_box(&memory);
    Ok(())
}

fn connect() -> io::Result<TcpStream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    TcpStream::connect_timeout(&listener.local_addr()?, Duration::from_millis(3500))
}
