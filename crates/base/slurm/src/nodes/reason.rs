use serde::Serialize;

/// Why a node is down or drained.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Reason {
    /// Any text, perhaps of several lines.
    pub text: String,
    pub user: Option<String>,
    /// The controller's local time, as `scontrol` prints it.
    pub time: Option<String>,
}

/// What slurmctld says of a node that registers with less than `slurm.conf` gives it.
const TOO_LITTLE: &[&str] =
    &["Low socket*core*thread count", "Low socket*core count", "Low CPUs", "Low RealMemory", "Low TmpDisk"];

/// What it says when it loses touch with a node. A failed prolog or epilog is not among these: that
/// is the site's own script asking for a drain.
const OUT_OF_TOUCH: &[&str] = &[
    "Not responding",
    "Node unexpectedly rebooted",
    "NO NETWORK ADDRESS FOUND",
    "ResumeTimeout reached",
    "reboot timed out",
];

impl Reason {
    /// Reads the first line, which ends in ` [user@time]` where Slurm knows those.
    pub(super) fn from_first_line(line: &str) -> Self {
        let stamped = || {
            let (text, stamp) = line.strip_suffix(']')?.rsplit_once(" [")?;
            let (user, time) = stamp.rsplit_once('@')?;
            Some(Self { text: text.to_owned(), user: Some(user.to_owned()), time: Some(time.to_owned()) })
        };
        stamped().unwrap_or_else(|| Self { text: line.to_owned(), user: None, time: None })
    }

    /// Whether slurmctld set it over hardware or lost contact, with no word of a person's in it.
    pub fn is_slurms_own(&self) -> bool {
        // A reboot's reason is appended to the one that stands.
        let mut parts = self.text.split(" : ").flat_map(|part| part.split(", "));
        parts.all(|part| is_too_little(part) || OUT_OF_TOUCH.contains(&part))
    }
}

fn is_too_little(part: &str) -> bool {
    // The memory figures follow in brackets.
    let without_figures = part.strip_suffix(')').and_then(|part| part.split_once(" (reported:"));
    TOO_LITTLE.contains(&without_figures.map_or(part, |(words, _)| words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_slurms_reasons_from_a_persons() {
        for (text, own) in [
            ("Low RealMemory", true),
            ("Low CPUs, Low RealMemory (reported:1 < 100.00% of configured:2)", true),
            ("Not responding", true),
            ("Low CPUs : Node unexpectedly rebooted", true),
            ("Low RealMemory, DIMM on order", false),
            ("new disk : Node unexpectedly rebooted", false),
            ("Prolog error", false),
            ("", false),
        ] {
            let reason = Reason::from_first_line(&format!("{text} [slurm@2025-01-02T03:04:05]"));
            assert_eq!(reason.is_slurms_own(), own, "{text}");
        }
    }
}
