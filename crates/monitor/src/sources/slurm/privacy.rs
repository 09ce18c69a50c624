//! Reads `PrivateData`, of slurmctld and of slurmdbd.

use connection::Slurm;

use crate::{Privacy, Time};

/// slurmdbd may be slow or away, which must not hold up each look at the queue.
const SECONDS_KEPT: f64 = 600.0;

#[derive(Default)]
pub struct PrivacyReader {
    /// When slurmdbd was last asked, and whether it shows its events to all.
    events_are_public: Option<(Time, bool)>,
}

impl PrivacyReader {
    pub fn read(&mut self, slurm: &Slurm, now: Time) -> Privacy {
        let Ok(shown) = slurm.settings() else { return Privacy::ALL };
        let mut privacy = Privacy::of_config(&shown);
        if shown.contains("accounting_storage/slurmdbd") {
            self.events_are_public.take_if(|(asked, _)| !(0.0..SECONDS_KEPT).contains(&(now - *asked)));
            let (_, are_public) = *self.events_are_public.get_or_insert_with(|| {
                let of_slurmdbd = slurm.database_settings().map(|shown| Privacy::of_accounting(&shown));
                (now, of_slurmdbd.is_ok_and(|privacy| !privacy.events))
            });
            privacy.events |= !are_public;
        }
        privacy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_private_unless_slurmdbd_says_otherwise_or_there_is_none() {
        let mut reader = PrivacyReader::default();
        for (now, storage, of_slurmdbd, is_private) in [
            (0.0, "none", None, false),
            (0.0, "slurmdbd", None, true),
            (600.0, "slurmdbd", Some("none"), false),
            (700.0, "slurmdbd", None, false),
            (1200.0, "slurmdbd", Some("events"), true),
        ] {
            let slurm = Slurm::through(None, |exec| {
                let stdout = match (exec.argv[0].as_str(), of_slurmdbd) {
                    ("scontrol", _) => format!("AccountingStorageType = accounting_storage/{storage}\n"),
                    (_, Some(list)) => {
                        format!("PrivateData = none\n\nSlurmDBD configuration:\nPrivateData = {list}\n")
                    }
                    (_, None) => String::new(),
                };
                let code = Some(stdout.is_empty().into());
                Ok(protocol::wire::Output { code, timed_out: false, stdout, stderr: String::new() })
            });
            assert_eq!(
                reader.read(&slurm, now),
                Privacy { events: is_private, ..Privacy::default() },
                "at {now}"
            );
        }
    }
}
