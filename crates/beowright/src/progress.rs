//! The line at the foot of a terminal that shows how long work is getting on. All else that goes to standard error
//! passes through here, so that it garbles neither that line nor a question.

use std::{
    fmt,
    io::Write,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use activity::{Progress, Step};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use text::words::count;

use crate::output::{self, PLAIN, paint};

const TICK: Duration = Duration::from_millis(120);

struct Screen {
    stage: Option<Stage>,
    /// `None` without a terminal, between stages, and during a question.
    line: Option<ProgressBar>,
    /// When the first stage began.
    began: Option<Instant>,
    /// What has to wait until the open question is answered.
    held: Option<String>,
}

struct Stage {
    text: String,
    began: Instant,
    /// It leaves a line behind when it ends.
    is_kept: bool,
    _step: Step,
}

static SCREEN: Mutex<Screen> = Mutex::new(Screen { stage: None, line: None, began: None, held: None });

fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the last stage and begins one. Without a terminal it is a plain line.
pub fn stage(text: &str) {
    let is_live = !ProgressDrawTarget::stderr().is_hidden();
    begin(text, is_live);
    if !is_live {
        output::tell(&format!("... {text}"));
    }
}

/// A stage that is shown only on a terminal, and only while it lasts.
pub fn meanwhile(text: &str) {
    begin(text, false);
}

fn begin(text: &str, is_kept: bool) {
    end();
    let stage = Stage { text: text.to_owned(), began: Instant::now(), is_kept, _step: Step::begin(text) };
    let mut screen = screen();
    screen.stage = Some(stage);
    screen.draw();
}

/// Comes before a result or a question.
pub fn end() {
    let stage = {
        let mut screen = screen();
        screen.erase();
        screen.stage.take()
    };
    if let Some(Stage { text, began, .. }) = stage.as_ref().filter(|stage| stage.is_kept) {
        let took = Some(began.elapsed()).filter(|took| took.as_secs() > 0);
        let took = took.map(|took| format!(" ({})", clock(took))).unwrap_or_default();
        output::tell(&format!("... {text}{took}"));
    }
}

/// Writes whole lines to standard error, above the progress line.
pub fn write_above(text: &str) {
    match &mut *screen() {
        Screen { held: Some(held), .. } => held.push_str(text),
        Screen { line: Some(line), .. } => line.suspend(|| write(text)),
        _ => write(text),
    }
}

/// Leaves the terminal to `ask`. Other threads go on meanwhile, and their lines follow the answer.
pub fn prompt<T>(question: &str, ask: impl FnOnce() -> T) -> T {
    {
        let mut screen = screen();
        screen.erase();
        screen.held.get_or_insert_default();
        write(question);
    }
    let answer = ask();
    let mut screen = screen();
    write(&screen.held.take().unwrap_or_default());
    // The time that a person takes is not the work's.
    screen.began = None;
    screen.draw();
    answer
}

fn write(text: &str) {
    let _ = anstream::stderr().lock().write_all(text.as_bytes());
}

impl Screen {
    fn erase(&mut self) {
        if let Some(line) = self.line.take() {
            line.finish_and_clear();
        }
    }

    fn draw(&mut self) {
        let target = ProgressDrawTarget::stderr();
        let Some(stage) = self.stage.as_ref().filter(|_| self.held.is_none() && !target.is_hidden()) else {
            return;
        };
        let (text, began) = (stage.text.clone(), *self.began.get_or_insert_with(Instant::now));
        let status = move |_: &ProgressState, line: &mut dyn fmt::Write| {
            let _ = line.write_str(&paint(PLAIN, &status(began.elapsed(), &text, activity::progress())));
        };
        let Ok(style) = ProgressStyle::with_template("{spinner} {status}") else { return };
        let line = ProgressBar::with_draw_target(None, target)
            .with_style(style.tick_chars("|/-\\ ").with_key("status", status));
        line.tick();
        line.enable_steady_tick(TICK);
        self.line = Some(line);
    }
}

fn status(elapsed: Duration, stage: &str, progress: Option<Progress>) -> String {
    let mut text = format!("{} {stage}", clock(elapsed));
    if let Some(Progress { noun, done, total, slowest }) = progress {
        let plural = if total == 1 { "" } else { "s" };
        text += &format!(": {} of {} {noun}{plural}", count(done as u64), count(total as u64));
        if let Some((name, took)) = slowest {
            text += &format!(", slowest {name} ({})", clock(took));
        }
    }
    text
}

fn clock(time: Duration) -> String {
    format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_has_the_time_the_stage_the_count_and_the_slowest() {
        let slowest = Some(("gpu07".to_owned(), Duration::from_secs(41)));
        let nodes = Progress { noun: "node", done: 998, total: 1000, slowest };
        assert_eq!(
            status(Duration::from_secs(125), "drivers", Some(nodes)),
            "2:05 drivers: 998 of 1,000 nodes, slowest gpu07 (0:41)"
        );
    }
}
