//! The log of `-v` and `-vv`.
//!
//! It takes only what implements `Display`. File contents, keys and standard input are `Bytes`, which does not, so
//! logging one does not compile.

use std::{
    ffi::OsStr,
    fmt::Display,
    path::Path,
    time::{Duration, Instant},
};

use tracing::Level;

/// The command line shows no other target, so no library can log a header or a URL.
pub const TARGET: &str = "activity";

/// Something that takes time. `-vv` logs its start, and `-v` its end with the duration.
#[must_use = "a step ends when it is dropped"]
pub struct Step(Option<(String, Instant)>);

impl Step {
    pub fn begin(what: impl Display) -> Self {
        Self(tracing::enabled!(target: TARGET, Level::INFO).then(|| {
            detail(format_args!("{what} ..."));
            (what.to_string(), Instant::now())
        }))
    }

    pub fn end(mut self, outcome: impl Display) {
        if let Some((what, began)) = self.0.take() {
            finished(format_args!("{what}: {outcome}"), began.elapsed());
        }
    }

    /// Says only whether it failed, since an error may quote what was sent.
    pub fn end_with<T, E>(self, result: Result<T, E>) -> Result<T, E> {
        if result.is_err() {
            self.end("failed");
        }
        result
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        if let Some((what, began)) = self.0.take() {
            finished(what, began.elapsed());
        }
    }
}

/// A step that was timed elsewhere.
pub fn finished(what: impl Display, took: Duration) {
    tracing::info!(target: TARGET, "{what} ({:.3} s)", took.as_secs_f64());
}

/// For `-vv` only.
pub fn detail(text: impl Display) {
    tracing::debug!(target: TARGET, "{text}");
}

/// A program and its arguments. A shell's script is left out: it may be a site's own, and hold anything.
pub fn command_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let (mut shown, mut follows_shell, mut awaits_script) = (Vec::new(), false, false);
    for word in words {
        let word = word.as_ref().to_string_lossy();
        if word.starts_with('-') {
            awaits_script |= follows_shell && word.contains('c');
        } else if std::mem::take(&mut awaits_script) {
            follows_shell = false;
            shown.push("(a script)".to_owned());
            continue;
        } else {
            follows_shell |= Path::new(&*word).file_name().is_some_and(|name| name == "sh" || name == "bash");
        }
        let needs_quotes = word.is_empty() || word.contains(char::is_whitespace);
        shown.push(if needs_quotes { format!("{word:?}") } else { word.into_owned() });
    }
    shown.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_shows_its_arguments_but_no_script() {
        assert_eq!(command_line(["squeue", "-o", "%i %j", ""]), r#"squeue -o "%i %j" """#);
        assert_eq!(
            command_line(["nice", "/bin/sh", "-euc", "curl -u me:hunter2", "sh", "/srv"]),
            "nice /bin/sh -euc (a script) sh /srv"
        );
    }
}
