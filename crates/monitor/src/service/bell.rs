use std::{
    sync::{Condvar, Mutex, PoisonError},
    time::Duration,
};

use crate::lock;

/// A thread's sleep, which others can cut short.
#[derive(Default)]
pub struct Bell {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Quiet,
    Rung,
    Stopped,
}

impl Bell {
    pub fn ring(&self) {
        let mut state = lock(&self.state);
        if *state == State::Quiet {
            *state = State::Rung;
            self.changed.notify_all();
        }
    }

    pub fn stop(&self) {
        *lock(&self.state) = State::Stopped;
        self.changed.notify_all();
    }

    /// False once the thread should end.
    pub fn sleep(&self, time: Duration) -> bool {
        let woken = self.changed.wait_timeout_while(lock(&self.state), time, |state| *state == State::Quiet);
        let (mut state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        if *state == State::Rung {
            *state = State::Quiet;
        }
        *state != State::Stopped
    }
}
