//! The command line of the system's `ssh`.

use std::{path::PathBuf, process::Stdio, time::Duration};

use tokio::process::Command;

use crate::route::{Route, Target};

/// sshd starts to drop logins at random when ten are under way.
const LOGINS_THROUGH_ONE_HOST: usize = 8;

#[derive(Debug, Clone)]
pub struct Settings {
    pub user: Option<String>,
    pub config: Option<PathBuf>,
    pub jump: Option<Target>,
    /// How long a node may take to let us in, or stay silent afterwards.
    pub timeout: Duration,
    pub fanout: usize,
    pub accept_new_host_keys: bool,
}

/// How connections are made at present.
#[derive(Debug, Clone, Default)]
pub struct Passage {
    /// Where the jump node answered last.
    pub jump: Option<Route>,
    /// A shared connection that is older than a network change proves nothing about it.
    pub is_fresh: bool,
}

impl Settings {
    pub(crate) fn logins_at_once(&self) -> usize {
        if self.jump.is_some() { self.fanout.min(LOGINS_THROUGH_ONE_HOST) } else { self.fanout }
    }

    /// The options that choose among the user's configuration.
    pub(crate) fn identity(&self) -> Vec<String> {
        let mut words = Vec::new();
        if let Some(config) = &self.config {
            words.extend(["-F".to_owned(), config.display().to_string()]);
        }
        if let Some(user) = &self.user {
            words.extend(["-l".to_owned(), user.clone()]);
        }
        words
    }

    fn options(&self, route: &Route, passage: &Passage) -> Vec<String> {
        let mut words = [vec!["-Tax".to_owned()], self.identity()].concat();
        words.extend(route.options.iter().map(|option| format!("-o{option}")));
        words.extend((passage.is_fresh || route.is_guess).then(|| "-oControlPath=none".to_owned()));
        let seconds = self.timeout.as_secs().max(1);
        // These override a configuration that is meant for sitting at a prompt.
        let fixed = [
            "BatchMode=yes",
            "LogLevel=INFO",
            "RemoteCommand=none",
            "ClearAllForwardings=yes",
            "VisualHostKey=no",
        ];
        words.extend(fixed.map(|option| format!("-o{option}")));
        words.push(format!("-oConnectTimeout={seconds}"));
        words.extend([
            format!("-oServerAliveInterval={}", seconds.div_ceil(2)),
            "-oServerAliveCountMax=2".to_owned(),
        ]);
        if self.accept_new_host_keys && !route.is_guess {
            words.push("-oStrictHostKeyChecking=accept-new".to_owned());
        }
        words
    }

    fn arguments(&self, target: &Route, passage: &Passage) -> Vec<String> {
        let mut words = self.options(target, passage);
        // `ProxyJump` would not pass our options on to the first hop.
        if let Some(jump) = passage.jump.as_ref().filter(|jump| jump.name != target.name) {
            let word = |word: &String| quote(word).replace('%', "%%");
            let options: Vec<_> = self.options(jump, passage).iter().map(word).collect();
            words.push(format!(
                "-oProxyCommand=ssh {} -W '[%h]:%p' -- {}",
                options.join(" "),
                word(&jump.host)
            ));
            words.push("-oProxyUseFdpass=no".to_owned());
        }
        words.extend(["--".to_owned(), target.host.clone()]);
        words
    }

    pub(crate) fn command(&self, target: &Route, passage: &Passage, remote: &str) -> Command {
        let (mut command, arguments) = (Command::new("ssh"), self.arguments(target, passage));
        activity::detail(format_args!("{}: ssh {}", target.name, activity::command_line(&arguments)));
        command.args(arguments).arg(remote).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// How a person would log in to the target by hand.
    pub(crate) fn by_hand(&self, target: &Route) -> String {
        let config = self.config.as_ref().map(|path| format!("-F {} ", quote(&path.display().to_string())));
        let user = self.user.as_ref().map(|user| format!("{user}@"));
        format!("{}{}{}", config.unwrap_or_default(), user.unwrap_or_default(), target.host)
    }
}

/// One word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let plain =
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,@+%".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_hop_gets_the_same_options_and_the_jump_node_is_reached_directly() {
        let target = |name: &str| Target {
            name: name.parse().unwrap(),
            host: format!("{name}.test"),
            elsewhere: None,
        };
        let settings = Settings {
            user: Some("admin".into()),
            config: Some("/a b/100%".into()),
            jump: Some(target("head")),
            timeout: Duration::from_secs(5),
            fanout: 64,
            accept_new_host_keys: false,
        };
        let passage = Passage { jump: Some(target("head").usual_route()), is_fresh: false };
        let words = settings.arguments(&target("node").usual_route(), &passage);
        let proxy = words.iter().find(|word| word.starts_with("-oProxyCommand")).unwrap();
        assert!(
            proxy.contains("-F '/a b/100%%' -l admin -oBatchMode=yes") && proxy.ends_with("-- head.test"),
            "{proxy}"
        );
        assert!(!settings.arguments(&target("head").usual_route(), &passage).concat().contains("Proxy"));
    }

    #[test]
    fn quoting_keeps_shell_syntax_as_text() {
        assert_eq!(quote("it's $(id)"), r"'it'\''s $(id)'");
    }
}
