//! One `ssh` process: lines from it, bytes to it, and its complaints.

use std::{sync::Arc, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    time::{Instant, timeout, timeout_at},
};

use crate::{
    Shared, Transport,
    fault::{self, Fault, Reached},
    password::Attempt,
    route::Route,
};

pub const PASSWORD_PROMPT: &str = "@beowright-password:";
const LONGEST_LINE: usize = 256 << 20;
const STDERR_KEPT: usize = 1 << 20;

pub enum Heard {
    Line(Vec<u8>),
    PasswordPrompt,
    End,
}

pub struct Link {
    pub target: Route,
    pub reached: Reached,
    shared: Arc<Shared>,
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    stderr: Option<ChildStderr>,
    line: Vec<u8>,
    complaints: Vec<u8>,
}

impl Link {
    pub fn open(shared: &Arc<Shared>, target: &Route, remote: &str) -> Result<Self, Fault> {
        if let Transport::Simulated(_) = shared.transport {
            return Err(Fault::Ended("a simulated node has an agent, and no shell".to_owned()));
        }
        let mut child = shared.settings.command(target, &shared.passage(), remote).spawn().map_err(
            |error| match error.kind() {
                std::io::ErrorKind::NotFound => Fault::NoSsh(error.to_string()),
                _ => Fault::Ended(format!("cannot start ssh: {error}")),
            },
        )?;
        let stdout = BufReader::new(child.stdout.take().ok_or(Fault::NotConnected)?);
        Ok(Self {
            target: target.clone(),
            reached: Reached::Nothing,
            shared: shared.clone(),
            stdin: child.stdin.take(),
            stderr: child.stderr.take(),
            stdout,
            child,
            line: Vec::new(),
            complaints: Vec::new(),
        })
    }

    pub fn patience(&self) -> Duration {
        self.shared.settings.timeout
    }

    pub fn hangs(&self, what: &'static str) -> Fault {
        Fault::Hangs { what, seconds: self.patience().as_secs() }
    }

    /// A line keeps its line break. Dropping the future loses nothing.
    pub async fn hear(&mut self) -> Heard {
        let mut chunk = [0; 4096];
        loop {
            let complaint = async {
                match &mut self.stderr {
                    Some(stderr) => stderr.read(&mut chunk).await.unwrap_or(0),
                    None => std::future::pending().await,
                }
            };
            let mut stdout = (&mut self.stdout).take(LONGEST_LINE.saturating_sub(self.line.len()) as u64);
            tokio::select! {
                // ssh's warnings come before the first line, and sudo's prompt after it.
                biased;
                length = complaint => if self.keep_complaint(&chunk[..length]) {
                    return Heard::PasswordPrompt;
                },
                _ = stdout.read_until(b'\n', &mut self.line) => {
                    return if self.line.is_empty() { Heard::End } else { Heard::Line(std::mem::take(&mut self.line)) };
                }
            }
        }
    }

    /// Whether sudo is asking now.
    fn keep_complaint(&mut self, bytes: &[u8]) -> bool {
        if bytes.is_empty() {
            self.stderr = None;
        }
        let fresh = self.complaints.len().saturating_sub(PASSWORD_PROMPT.len());
        self.complaints.extend(bytes);
        let prompt = self.complaints[fresh..]
            .windows(PASSWORD_PROMPT.len())
            .position(|text| text == PASSWORD_PROMPT.as_bytes());
        if let Some(at) = prompt {
            self.complaints.drain(fresh + at..fresh + at + PASSWORD_PROMPT.len());
        }
        if self.complaints.len() > 2 * STDERR_KEPT {
            self.complaints.drain(..STDERR_KEPT);
        }
        prompt.is_some()
    }

    pub fn complaints(&self) -> String {
        String::from_utf8_lossy(&self.complaints).into_owned()
    }

    /// The limit is on each piece, so a slow line is no fault.
    pub async fn say(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        for piece in bytes.chunks(64 << 10) {
            let stdin = self.stdin.as_mut().ok_or(Fault::NotConnected)?;
            match timeout(self.shared.settings.timeout, stdin.write_all(piece)).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return Err(self.cause_of_end().await),
                Err(_) => return Err(self.hangs("it has read nothing")),
            }
        }
        Ok(())
    }

    /// For writing while it is heard. Dropping it ends the command's input.
    pub fn take_input(&mut self) -> Option<ChildStdin> {
        self.stdin.take()
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// A process that ssh leaves behind may hold its stderr open, so the wait for that is short.
    pub async fn exit_code(&mut self) -> Option<i32> {
        let status = timeout(self.patience(), self.child.wait()).await;
        let deadline = Instant::now() + Duration::from_millis(200);
        let mut chunk = [0; 4096];
        while let Some(stderr) = &mut self.stderr {
            let length =
                timeout_at(deadline, stderr.read(&mut chunk)).await.map_or(0, |read| read.unwrap_or(0));
            self.keep_complaint(&chunk[..length]);
        }
        status.ok()?.ok()?.code()
    }

    pub async fn cause_of_end(&mut self) -> Fault {
        self.close_input();
        self.exit_code().await;
        let login = self.shared.settings.by_hand(&self.target);
        fault::diagnose(&self.complaints(), self.reached, &login, self.patience().as_secs())
    }

    pub async fn give_password(&mut self) -> Result<Attempt, Fault> {
        let (password, attempt) =
            self.shared.password.for_node(&self.target.name, &self.shared.operator).await?;
        self.say(format!("{password}\n").as_bytes()).await?;
        Ok(attempt)
    }
}
