//! The command line of the system's `ssh`.

use std::{path::PathBuf, process::Stdio, time::Duration};

use nodeset::NodeName;
use tokio::process::Command;

/// sshd starts to drop logins at random when ten are under way.
const LOGINS_THROUGH_ONE_HOST: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub name: NodeName,
    /// What `ssh` is given.
    pub host: String,
}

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

impl Settings {
    pub(crate) fn logins_at_once(&self) -> usize {
        if self.jump.is_some() { self.fanout.min(LOGINS_THROUGH_ONE_HOST) } else { self.fanout }
    }

    fn options(&self) -> Vec<String> {
        let mut words = vec!["-Tax".to_owned()];
        if let Some(config) = &self.config {
            words.extend(["-F".to_owned(), config.display().to_string()]);
        }
        if let Some(user) = &self.user {
            words.extend(["-l".to_owned(), user.clone()]);
        }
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
        if self.accept_new_host_keys {
            words.push("-oStrictHostKeyChecking=accept-new".to_owned());
        }
        words
    }

    fn arguments(&self, target: &Target) -> Vec<String> {
        let mut words = self.options();
        // `ProxyJump` would not pass our options on to the first hop.
        if let Some(jump) = self.jump.as_ref().filter(|jump| jump.name != target.name) {
            let word = |word: &String| quote(word).replace('%', "%%");
            let options: Vec<_> = self.options().iter().map(word).collect();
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

    pub(crate) fn command(&self, target: &Target, remote: &str) -> Command {
        let mut command = Command::new("ssh");
        command.args(self.arguments(target)).arg(remote).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// How a person would log in to the target by hand.
    pub(crate) fn by_hand(&self, target: &Target) -> String {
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
        let target = |name: &str| Target { name: name.parse().unwrap(), host: format!("{name}.test") };
        let settings = Settings {
            user: Some("admin".into()),
            config: Some("/a b/100%".into()),
            jump: Some(target("head")),
            timeout: Duration::from_secs(5),
            fanout: 64,
            accept_new_host_keys: false,
        };
        let words = settings.arguments(&target("node"));
        let proxy = words.iter().find(|word| word.starts_with("-oProxyCommand")).unwrap();
        assert!(
            proxy.contains("-F '/a b/100%%' -l admin -oBatchMode=yes") && proxy.ends_with("-- head.test"),
            "{proxy}"
        );
        assert!(!settings.arguments(&target("head")).concat().contains("Proxy"));
    }

    #[test]
    fn quoting_keeps_shell_syntax_as_text() {
        assert_eq!(quote("it's $(id)"), r"'it'\''s $(id)'");
    }
}
