//! One run at a time on a node. The controller's lock is the cluster's.
//!
//! The kernel frees the lock when its agent ends. While the admin's side lives, each of its pulses touches the
//! file. So a newcomer can tell a live run, which it must not wait for, from a killed one that is ending its step.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    os::unix::fs::{FileExt, OpenOptionsExt},
    thread,
    time::{Duration, Instant, SystemTime},
};

use crate::error::{At, Error, Result};

const PATH: &str = "/run/beowright.lock";
/// A killed run's last pulses may still have been on their way.
const PULSES_OF_A_LIVE_RUN: u32 = 3;

pub struct NodeLock(File);

impl NodeLock {
    pub fn take(holder: &str, note: &dyn Fn(String)) -> Result<Self> {
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(PATH)
            .at("open", PATH)?;
        let touched = || file.metadata().and_then(|found| found.modified()).ok();
        let other = || fs::read_to_string(PATH).unwrap_or_default();
        let (began, mut last_touch, mut pulses, mut told) = (Instant::now(), touched(), 0, false);
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).at("lock", PATH),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(100)),
            }
            if std::mem::replace(&mut last_touch, touched()) != last_touch {
                pulses += 1;
            }
            if pulses >= PULSES_OF_A_LIVE_RUN {
                let cause = format!("another run holds the lock: {}", other());
                return Err(Error::refused(cause, "let it finish, then look at `beowright plan`"));
            }
            if began.elapsed() > Duration::from_secs(5) && !std::mem::replace(&mut told, true) {
                note(format!("waiting for a run that was cut off to end its step ({})", other()));
            }
        }
        file.set_len(0).and_then(|()| file.write_all_at(holder.as_bytes(), 0)).at("write", PATH)?;
        Ok(Self(file))
    }

    pub fn pulse(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}
