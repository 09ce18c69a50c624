//! What `-v` and `-vv` may say of requests, replies and commands. Nothing is logged that is not picked here.

use std::{any::Any, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::wire::{Exec, Outcome, Output, Request};

impl Request {
    /// The command that it runs, if it is no more than that.
    pub fn command(&self) -> Option<&Exec> {
        match self {
            Self::Exec(exec) => Some(exec),
            Self::Hold(hold) => Some(&hold.0),
            Self::Timed(timed) => Some(&timed.0),
            Self::StartServer(server) => Some(&server.exec),
            _ => None,
        }
    }
}

/// Its name and size, and never its content.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Preview(call) => write!(f, " {}", text::words::counted(call.items.len(), "resource")),
            Self::Converge(call) => {
                write!(f, " {}", text::words::counted(call.items.len() + call.leaving.len(), "resource"))
            }
            Self::Put(call) => write!(f, " {}", call.name),
            _ => self.command().map_or(Ok(()), |exec| write!(f, " {exec}")),
        }
    }
}

/// Without its input and its environment.
impl fmt::Display for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", activity::command_line(&self.argv))?;
        self.user.as_ref().map_or(Ok(()), |user| write!(f, " as {user}"))
    }
}

/// Logs a request to a node, from before it is sent until its reply.
pub struct RequestLog<'a> {
    node: &'a str,
    step: activity::Step,
    had_input: bool,
}

impl<'a> RequestLog<'a> {
    pub fn begin(node: &'a str, request: &Request) -> Self {
        let had_input = request.command().is_some_and(|exec| !exec.stdin.is_empty());
        Self { node, step: activity::Step::begin(format_args!("{node}: {request}")), had_input }
    }

    pub fn end<R: Any, E>(self, reply: &Result<R, E>) {
        let Self { node, step, had_input } = self;
        let Ok(reply) = reply else { return step.end("failed") };
        let reply: &dyn Any = reply;
        if let Some(output) = reply.downcast_ref::<Output>() {
            let exit = Exit::of(output, had_input);
            step.end(&exit);
            exit.log_output(node);
        } else if let Some(Outcome { changes, failure, .. }) = reply.downcast_ref() {
            for change in changes {
                activity::detail(format_args!("{node}:   {} {}", change.action, change.resource));
            }
            match failure {
                Some(failure) => step.end(format_args!("failed at {}", failure.resource)),
                None => step.end(text::words::counted(changes.len(), "change")),
            }
        }
    }
}

/// A command that the agent ran as a part of its work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CommandLog {
    command: String,
    took: Duration,
    /// `None` where it could not be started.
    exit: Option<Exit>,
}

impl CommandLog {
    pub fn new(exec: &Exec, output: Option<&Output>, took: Duration) -> Self {
        let exit = output.map(|output| Exit::of(output, !exec.stdin.is_empty()));
        Self { command: exec.to_string(), took, exit }
    }

    pub fn write(&self, node: &str) {
        let Self { command, took, exit } = self;
        let Some(exit) = exit else {
            return activity::finished(format_args!("{node}:   {command}: not started"), *took);
        };
        activity::finished(format_args!("{node}:   {command}: {exit}"), *took);
        exit.log_output(node);
    }
}

/// How a command ended. Its standard output may be a file or a credential, so that is only measured.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Exit {
    code: Option<i32>,
    timed_out: bool,
    stdout_bytes: usize,
    /// None of a command that had input, which an error may quote.
    last_errors: Vec<String>,
}

impl Exit {
    const LINES: usize = 3;
    const WIDTH: usize = 200;

    fn of(output: &Output, had_input: bool) -> Self {
        let lines = output.stderr.lines().rev().filter(|line| !had_input && !line.trim().is_empty());
        let shown = |line| crate::without_secrets(line).chars().take(Self::WIDTH).collect();
        let mut last_errors: Vec<_> = lines.take(Self::LINES).map(shown).collect();
        last_errors.reverse();
        Self {
            code: output.code,
            timed_out: output.timed_out,
            stdout_bytes: output.stdout.len(),
            last_errors,
        }
    }

    fn log_output(&self, node: &str) {
        if self.stdout_bytes > 0 {
            activity::detail(format_args!("{node}:     stdout: {} bytes", self.stdout_bytes));
        }
        self.last_errors.iter().for_each(|line| activity::detail(format_args!("{node}:     stderr: {line}")));
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "exit {code}"),
            None if self.timed_out => f.write_str("timed out"),
            None => f.write_str("killed"),
        }
    }
}
