//! Keeps batch scripts from starting a step while Slurm is being exchanged, since that step would fail.
//!
//! Only shells are stopped. They do nothing but start programs and wait for them, so no work is held up.

use std::{
    collections::HashMap,
    fs,
    io::Write,
    process::{Child, Stdio},
    sync::{Mutex, PoisonError},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use protocol::{upgrade::HoldScripts, wire::Exec};

use crate::{
    error::{At, Result},
    process,
    procfs::{self, Process, Stat},
};

const SHELLS: [&str; 10] = ["bash", "dash", "sh", "zsh", "ksh", "ksh93", "mksh", "tcsh", "bsd-csh", "fish"];
const STOPPED: char = 'T';

/// It reads the ids of the stopped shells, and lets them continue when its input ends. So they do even if we are killed.
static WAKER: Mutex<Option<Child>> = Mutex::new(None);

pub fn hold(&HoldScripts(is_held): &HoldScripts) -> Result<()> {
    let mut waker = WAKER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(mut earlier) = waker.take() {
        earlier.wait().at("run", "sh")?;
    }
    if !is_held {
        return Ok(());
    }
    let mut command =
        process::command(&Exec::new(["sh", "-c", "kill -CONT $(cat)"], 0), None).at("run", "sh")?;
    let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let Some(ids) = &mut waker.insert(child.at("run", "sh")?).stdin else { return Ok(()) };
    // A shell may have started another one just before it stopped.
    for _ in 0..2 {
        for pid in running_shells() {
            writeln!(ids, "{pid}").at("run", "sh")?;
            // It may have ended since.
            let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGSTOP);
        }
    }
    Ok(())
}

/// Those of a suspended job are stopped already, and must stay so.
fn running_shells() -> Vec<u32> {
    let (all, mut children) = (procfs::all(), HashMap::<_, Vec<Stat>>::new());
    all.iter().filter_map(Process::stat).for_each(|stat| children.entry(stat.parent).or_default().push(stat));
    let is_batch_step = |process: &&Process| process.job_step().is_some_and(|(_, step)| step == "batch");
    let (mut parents, mut shells): (Vec<_>, _) =
        (all.iter().filter(is_batch_step).map(|process| process.pid).collect(), Vec::new());
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            parents.push(child.pid);
            shells.extend((child.state != STOPPED && is_shell(&child.process())).then_some(child.pid));
        }
    }
    shells
}

/// A script's process bears the script's name, so the program is asked for.
fn is_shell(process: &Process) -> bool {
    let program = fs::read_link(process.path("exe")).unwrap_or_default();
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    SHELLS.contains(&name.trim_end_matches(" (deleted)"))
}
