//! Why a node cannot be worked on, told from what `ssh`, `sudo` and the shell said.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("unreachable: {0}\n  next: check its power, its cable, its address and its sshd")]
    Unreachable(String),
    #[error(
        "it hangs: {what} for {seconds} s\n  next: look at its console, or allow more time with --timeout"
    )]
    Hangs { what: &'static str, seconds: u64 },
    #[error(
        "its SSH host key has changed\n  next: if it was reinstalled, remove the old key{}; otherwise find out what \
         answers at its address", removal.as_ref().map(|command| format!(" with `{command}`")).unwrap_or_default()
    )]
    HostKeyChanged { removal: Option<String> },
    #[error(
        "its SSH host key is not known\n  next: check and accept it once with `ssh {0}`, or pass --accept-new-host-keys"
    )]
    HostKeyUnknown(String),
    #[error("it refuses the SSH login: {said}\n  next: install your key with `ssh-copy-id {login}`")]
    LoginRefused { said: String, login: String },
    #[error("sudo is refused: {0}\n  next: let the SSH user run any command with sudo, or log in as root")]
    SudoRefused(String),
    #[error("sudo needs a password, and {0}\n  next: run in a terminal, or pass --sudo-password-file")]
    NoPassword(String),
    #[error("sudo refused the password\n  next: check the password; it must be the same on every node")]
    WrongPassword,
    #[error(
        "the disk is full: no room for the agent in {}\n  next: free some space there",
        protocol::STATE_DIR
    )]
    DiskFull,
    #[error("its processor is {0}, and this build is for {own}\n  next: use a build for {0}", own = std::env::consts::ARCH)]
    OtherProcessor(String),
    #[error("cannot run ssh: {0}\n  next: install OpenSSH's client (package openssh-client)")]
    NoSsh(String),
    #[error("the connection ended: {0}")]
    Ended(String),
    #[error("it is not connected")]
    NotConnected,
    /// The agent works, and says this.
    #[error("{0}")]
    Agent(String),
}

impl Fault {
    /// Nothing answered, or something that need not be the node.
    pub(crate) fn may_be_wrong_place(&self) -> bool {
        use Fault::*;
        matches!(self, Unreachable(_) | Hangs { .. } | HostKeyChanged { .. } | HostKeyUnknown(_) | Ended(_))
    }
}

/// How far a connection got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reached {
    Nothing,
    Login,
    Root,
}

pub fn host_key_changed(stderr: &str) -> Option<Fault> {
    let removal =
        stderr.lines().map(str::trim).find(|line| line.starts_with("ssh-keygen -f")).map(str::to_owned);
    stderr.contains("REMOTE HOST IDENTIFICATION HAS CHANGED").then_some(Fault::HostKeyChanged { removal })
}

pub fn diagnose(stderr: &str, reached: Reached, login: &str, seconds: u64) -> Fault {
    let lines = || stderr.lines().map(str::trim).filter(|line| !line.is_empty());
    let find = |phrases: &[&str]| {
        lines().find(|line| phrases.iter().any(|phrase| line.contains(phrase))).map(str::to_owned)
    };
    let last = lines().next_back().unwrap_or("no reason was given").to_owned();
    if let Some(fault) = host_key_changed(stderr) {
        return fault;
    }
    if find(&["not responding"]).is_some() {
        return Fault::Hangs { what: "no answer over SSH", seconds };
    }
    match reached {
        Reached::Nothing => {
            let down = [
                "No route to host",
                "Connection refused",
                "is unreachable",
                "Could not resolve",
                "connect to host",
            ];
            if find(&["Host key verification failed"]).is_some() {
                Fault::HostKeyUnknown(login.to_owned())
            } else if let Some(said) = find(&["Permission denied (", "Too many authentication failures"]) {
                Fault::LoginRefused { said, login: login.to_owned() }
            } else if let Some(said) = find(&down) {
                Fault::Unreachable(said)
            } else if find(&["during banner exchange"]).is_some() {
                Fault::Hangs { what: "no greeting from its sshd", seconds }
            } else {
                Fault::Ended(last)
            }
        }
        _ if find(&["No space left on device", "Disk quota exceeded"]).is_some() => Fault::DiskFull,
        Reached::Login => {
            Fault::SudoRefused(find(&["sudoers", "not allowed", "may not run"]).unwrap_or(last))
        }
        Reached::Root => Fault::Ended(last),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_told_from_the_noise_around_it() {
        let cases = [
            (
                "ssh: connect to host h port 22: Connection timed out",
                Reached::Nothing,
                "unreachable: ssh: connect",
            ),
            (
                "Connection timed out during banner exchange\nConnection to h timed out",
                Reached::Nothing,
                "it hangs",
            ),
            (
                "Welcome\nadmin@h: Permission denied (publickey).",
                Reached::Nothing,
                "it refuses the SSH login",
            ),
            ("Host key verification failed.", Reached::Nothing, "its SSH host key is not known"),
            (
                "@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @\nHost key verification failed.",
                Reached::Nothing,
                "its SSH host key has changed",
            ),
            (
                "admin is not in the sudoers file.\nThis incident is reported.",
                Reached::Login,
                "sudo is refused: admin is not in",
            ),
            (
                "head: error writing 'standard output': No space left on device",
                Reached::Root,
                "the disk is full",
            ),
        ];
        for (stderr, reached, start) in cases {
            let told = diagnose(stderr, reached, "admin@h", 20).to_string();
            assert!(told.starts_with(start), "{told}");
        }
    }
}
