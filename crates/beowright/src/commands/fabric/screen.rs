//! Waiting that a person can end, and a full screen that is always put back.

use std::{
    io,
    os::fd::AsFd,
    time::{Duration, Instant},
};

use connection::Error;
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{SigSet, Signal},
        signalfd::SignalFd,
        termios::{self, LocalFlags, SetArg, SpecialCharacterIndices, Termios},
    },
};

use crate::output;

/// Holds signals back until the next wait, so that the session and the screen are closed in order.
pub struct Pause {
    signals: SignalFd,
    reads_keys: bool,
}

impl Pause {
    /// Comes before any thread starts, as those inherit the mask.
    pub fn new() -> Result<Self, Error> {
        let set: SigSet = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().collect();
        let signals = set.thread_block().and_then(|()| SignalFd::new(&set));
        Ok(Self {
            signals: signals.map_err(|error| Error::failed(format!("cannot catch signals: {error}")))?,
            reads_keys: false,
        })
    }

    /// False if it is time to end: by a signal, by `q`, or because nobody reads the output any more.
    pub fn wait(&mut self, time: Duration) -> bool {
        let (deadline, stdin, stdout) = (Instant::now() + time, io::stdin(), io::stdout());
        loop {
            let mut files = vec![
                PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
                PollFd::new(stdout.as_fd(), PollFlags::empty()),
            ];
            files.extend(self.reads_keys.then(|| PollFd::new(stdin.as_fd(), PollFlags::POLLIN)));
            let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now()))
                .unwrap_or(PollTimeout::MAX);
            if poll(&mut files, left) == Ok(0) {
                return true;
            }
            let mut key = [0];
            let is_ready = |at: usize| files.get(at).is_some_and(|file| file.any() == Some(true));
            if is_ready(0)
                || is_ready(1)
                || (is_ready(2) && (nix::unistd::read(&stdin, &mut key) != Ok(1) || key == *b"q"))
            {
                return false;
            }
        }
    }
}

/// The terminal's alternate screen.
pub struct Screen {
    modes: Option<Termios>,
}

impl Screen {
    pub fn open(pause: &mut Pause) -> Self {
        let modes = termios::tcgetattr(io::stdin()).ok();
        if let Some(mut keys) = modes.clone() {
            keys.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO);
            keys.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
            // Stopping would leave the shell on this screen.
            keys.control_chars[SpecialCharacterIndices::VSUSP as usize] = 0;
            pause.reads_keys = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &keys).is_ok();
        }
        output::print_raw(b"\x1b[?1049h\x1b[?25l\x1b[?7l");
        Self { modes }
    }

    /// Columns and lines.
    pub fn size(&self) -> (usize, usize) {
        terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0.into(), height.0.into()))
    }

    pub fn draw(&self, text: &str) {
        let (width, height) = self.size();
        let lines: Vec<String> =
            text.lines().take(height).map(|line| line.chars().take(width).collect()).collect();
        output::print_raw(format!("\x1b[H\x1b[J{}", lines.join("\r\n")).as_bytes());
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        output::print_raw(b"\x1b[?7h\x1b[?25h\x1b[?1049l");
        if let Some(modes) = &self.modes {
            let _ = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, modes);
        }
    }
}
