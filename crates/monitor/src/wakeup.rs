use std::{
    sync::{Condvar, Mutex, PoisonError},
    time::Duration,
};

use crate::lock;

/// A sleep that other threads can cut short, or end for good.
#[derive(Default)]
pub struct Wakeup {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Sleeping,
    Woken,
    Stopped,
}

impl Wakeup {
    pub fn wake(&self) {
        let mut state = lock(&self.state);
        if *state == State::Sleeping {
            *state = State::Woken;
            self.changed.notify_all();
        }
    }

    pub fn stop(&self) {
        *lock(&self.state) = State::Stopped;
        self.changed.notify_all();
    }

    /// False once the thread should end.
    pub fn sleep(&self, time: Duration) -> bool {
        let woken =
            self.changed.wait_timeout_while(lock(&self.state), time, |state| *state == State::Sleeping);
        let (mut state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        if *state == State::Woken {
            *state = State::Sleeping;
        }
        *state != State::Stopped
    }
}
