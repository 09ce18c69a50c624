//! One command over one login.

use std::{sync::Arc, time::Duration};

use activity::Step;
use tokio::time::timeout;

use crate::{
    Shared,
    fault::{self, Fault, Reached},
    handshake::{as_root, become_root, next_word, saying},
    input::Input,
    link::{Heard, Link},
    route::{Route, Target},
    ssh::quote,
};

const MOST_OUTPUT: usize = 16 << 20;
/// What ssh exits with when it has failed itself.
const SSH_FAILED: i32 = 255;

#[derive(Debug, Clone, Copy)]
pub struct RunAs {
    pub root: bool,
    /// For the command itself.
    pub limit: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Ran {
    /// `None` where it ran into the limit.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// One word is a line for the shell. Several are a program and its arguments, and arrive as they are.
pub fn shell_line(words: &[String]) -> String {
    match words {
        [line] => line.clone(),
        _ => words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
    }
}

/// Only shell syntax is worth starting bash for.
fn for_sh(words: &[String]) -> String {
    match words {
        [line] if quote(line) != *line => format!("exec bash -c {}", quote(line)),
        _ => shell_line(words),
    }
}

/// The command travels on standard input, so no login shell has a say in its quoting.
/// Our marks on both outputs part the command's text from a login script's.
pub async fn run(
    shared: &Arc<Shared>,
    target: &Target,
    command: &[String],
    how: RunAs,
    input: Option<&Input>,
) -> Result<Ran, Fault> {
    let step = Step::begin(format_args!("{}: log in", target.name));
    let link = target.try_routes(&shared.settings, async |route| open_shell(shared, &route, how.root).await);
    let link = step.end_with(link.await)?;
    let step = Step::begin(format_args!("{}: run {}", target.name, activity::command_line(command)));
    let ran = finish(link, command, how, input).await;
    match &ran {
        Ok(Ran { code: Some(code), .. }) => step.end(format_args!("exit {code}")),
        Ok(_) => step.end("timed out"),
        Err(_) => step.end("failed"),
    }
    ran
}

pub async fn open_shell(shared: &Arc<Shared>, target: &Route, as_its_root: bool) -> Result<Link, Fault> {
    let remote = if as_its_root {
        as_root("exec /bin/sh")
    } else {
        format!("exec /bin/sh -c '{}; exec /bin/sh'", saying("hello"))
    };
    let mut link = Link::open(shared, target, &remote)?;
    if as_its_root {
        become_root(&mut link).await?;
    } else {
        next_word(&mut link).await?;
        fault::host_key_changed(&link.complaints()).map_or(Ok(()), Err)?;
        link.reached = Reached::Root;
    }
    Ok(link)
}

async fn finish(mut link: Link, command: &[String], how: RunAs, input: Option<&Input>) -> Result<Ran, Fault> {
    let mark = format!("{}begin", protocol::wire::FRAME_PREFIX);
    if input.is_some() {
        // The shell reads ahead, so the input waits until it has shown that it holds the whole line.
        // It stays, so that a command which closes its outputs does not seem to have ended.
        link.say(format!("echo {mark} >&2; echo {mark}; ({}); exit\n", for_sh(command)).as_bytes()).await?;
        while next_word(&mut link).await? != "begin" {}
    } else {
        link.say(format!("echo {mark} >&2; {} </dev/null\n", for_sh(command)).as_bytes()).await?;
    }
    let mut stdin = link.take_input();
    let feed = async {
        if let Some((input, stdin)) = input.zip(stdin.as_mut())
            && let Err(why) = input.feed(stdin).await
        {
            return why;
        }
        stdin = None;
        std::future::pending().await
    };

    let mut stdout = Vec::new();
    let listen = async {
        loop {
            match link.hear().await {
                Heard::Line(line) if stdout.len() <= MOST_OUTPUT => stdout.extend(line),
                Heard::Line(_) | Heard::PasswordPrompt => {}
                Heard::End => break,
            }
        }
    };
    let finished = tokio::select! {
        heard = timeout(how.limit.unwrap_or(Duration::MAX), listen) => heard.is_ok(),
        why = feed => return Err(Fault::Ended(format!("its input is cut short, as this machine cannot pass it on: {why}"))),
    };
    let code = if finished { Some(link.exit_code().await.unwrap_or(SSH_FAILED)) } else { None };
    let complaints = link.complaints();
    let lost = ["not responding", "closed by remote host", "Broken pipe", "Connection reset"];
    if code == Some(SSH_FAILED) && lost.iter().any(|phrase| complaints.contains(phrase)) {
        return Err(link.cause_of_end().await);
    }
    if stdout.len() > MOST_OUTPUT {
        stdout.truncate(MOST_OUTPUT);
        stdout.extend(b"\n[cut off after 16 MiB]\n");
    }
    let stderr = complaints.split_once(&format!("{mark}\n")).map_or(complaints.as_str(), |(_, after)| after);
    Ok(Ran { code, stdout: String::from_utf8_lossy(&stdout).into_owned(), stderr: stderr.to_owned() })
}
