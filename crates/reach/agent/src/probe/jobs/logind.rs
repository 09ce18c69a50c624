//! Whether logind deletes a user's shared memory when that user's last login ends.

use crate::probe::installation::Installation;

const ASK: [&str; 7] = [
    "busctl",
    "--auto-start=no",
    "get-property",
    "org.freedesktop.login1",
    "/org/freedesktop/login1",
    "org.freedesktop.login1.Manager",
    "RemoveIPC",
];

/// Who says that it does. Our own login would have started a logind that has any part in logins.
pub fn removes_ipc(installation: &Installation) -> Option<String> {
    let is_live = installation.stdout(&ASK).ok()?.trim() == "b true";
    let files = installation.stdout(&["systemd-analyze", "cat-config", "systemd/logind.conf"]);
    let words = match (is_live, files.ok().and_then(|text| configured(&text))) {
        (true, Some(false)) => {
            "the running logind has RemoveIPC=yes; it has not read its files, which say no"
        }
        (true, _) => "the running logind has RemoveIPC=yes",
        (false, Some(true)) => "logind's files give RemoveIPC=yes from its next start",
        (false, _) => return None,
    };
    Some(words.to_owned())
}

/// The last assignment, or else the build's default, which the main file shows as a comment.
fn configured(text: &str) -> Option<bool> {
    let last = |key: &str| {
        let mut pairs = text.lines().filter_map(|line| line.split_once('='));
        pairs.rfind(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_ascii_lowercase())
    };
    let value = last("RemoveIPC").or_else(|| last("#RemoveIPC"))?;
    Some(["1", "yes", "y", "true", "t", "on"].contains(&value.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drop_in_wins_over_the_default() {
        let main = "[Login]\n#RemoveIPC=yes\n";
        assert_eq!(configured(main), Some(true));
        assert_eq!(configured(&format!("{main}[Login]\nRemoveIPC = no\n#RemoveIPC=yes\n")), Some(false));
        assert_eq!(configured("RemoveIPC=no\nRemoveIPC=On"), Some(true));
        assert_eq!(configured(""), None);
    }
}
