//! Results go to standard output, all else to standard error.
//!
//! A reader that has gone away must not stop a run half-way, so no write here can fail.

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::OnceLock,
};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::{progress, show};

pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();
pub const BOLD: Style = Style::new().bold();
pub const PLAIN: Style = Style::new();

static LOST_OUTPUT: OnceLock<io::Error> = OnceLock::new();

/// Makes text from anywhere safe for a terminal, and colours it. The colour is dropped where it is not wanted.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", text::printable(text))
}

/// For text that went through [`paint`].
pub fn print(text: &str) {
    progress::end();
    keep_error(anstream::stdout().lock().write_all(text.as_bytes()));
}

/// For a document that must arrive byte for byte.
pub fn print_raw(bytes: &[u8]) {
    progress::end();
    let mut stdout = io::stdout().lock();
    keep_error(stdout.write_all(bytes).and_then(|()| stdout.flush()));
}

pub fn print_json(document: &impl Serialize) {
    progress::end();
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut stdout, document).map_err(io::Error::from);
    keep_error(written.and_then(|()| stdout.write_all(b"\n")).and_then(|()| stdout.flush()));
}

fn keep_error(written: io::Result<()>) {
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let _ = LOST_OUTPUT.set(error);
    }
}

/// For text that went through [`paint`].
pub fn print_aside(text: &str) {
    progress::write_above(text);
}

pub fn tell(line: &str) {
    print_aside(&(paint(PLAIN, line) + "\n"));
}

pub fn warn(text: &str) {
    print_aside(&format!("{} {}\n", paint(YELLOW.bold(), "warning:"), paint(PLAIN, text)));
}

pub fn complain(text: &str) {
    print_aside(&format!("{} {}\n", paint(RED.bold(), "error:"), paint(PLAIN, text)));
}

/// How a command ended that has said all it has to say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Fine,
    Failed,
}

impl Ending {
    pub fn fine_if(fine: bool) -> Self {
        if fine { Self::Fine } else { Self::Failed }
    }
}

pub fn exit_code(ending: Result<Ending, connection::Error>) -> ExitCode {
    progress::end();
    let code = match ending {
        Ok(Ending::Fine) => 0,
        Ok(Ending::Failed) => 1,
        Err(connection::Error::Nodes { failures, .. }) => {
            show::failures(&failures);
            1
        }
        Err(error) => {
            complain(&error.to_string());
            if matches!(error, connection::Error::Usage(_)) { 2 } else { 1 }
        }
    };
    if let Some(error) = LOST_OUTPUT.get() {
        complain(&format!("cannot write the output: {error}"));
        return ExitCode::FAILURE;
    }
    ExitCode::from(code)
}
