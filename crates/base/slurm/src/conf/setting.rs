use std::sync::Arc;

use crate::{Error, Place};

/// Far more keys than any release has for one line.
const MAX_KEYS: usize = 64;

/// One `Key=Value`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    /// As written.
    pub key: String,
    /// Without quotes and escapes.
    pub value: String,
    pub place: Place,
    /// Its position in `Conf::written`.
    pub index: usize,
}

impl Setting {
    /// Whether it sets `key`, in any case or under that key's older name.
    pub fn is(&self, key: &str) -> bool {
        current_name(&self.key).eq_ignore_ascii_case(current_name(key))
    }

    /// The value as Slurm reads a count: C's notation, and `k` for 1024.
    pub fn number(&self) -> Option<u64> {
        crate::options::count(&self.value)
    }

    /// The value as Slurm reads a switch.
    pub fn switch(&self) -> Option<bool> {
        match self.value.to_ascii_lowercase().as_str() {
            "yes" | "up" | "true" | "1" => Some(true),
            "no" | "down" | "false" | "0" => Some(false),
            _ => None,
        }
    }
}

fn current_name(key: &str) -> &str {
    let renamed = [("Procs", "CPUs"), ("Feature", "Features"), ("Shared", "OverSubscribe")];
    renamed.iter().find(|(old, _)| old.eq_ignore_ascii_case(key)).map_or(key, |(_, new)| new)
}

/// What holds for one `NodeName`, `PartitionName` or like line, with what it takes from `DEFAULT`.
#[derive(Debug, Clone)]
pub struct Settings {
    head: Arc<Setting>,
    rest: Arc<[Arc<Setting>]>,
}

impl Settings {
    pub(super) fn new(
        head: &Arc<Setting>,
        own: &[Arc<Setting>],
        defaults: Option<&Settings>,
    ) -> Result<Self, Error> {
        let mut rest = defaults.map(|defaults| defaults.rest.to_vec()).unwrap_or_default();
        for setting in own {
            rest.retain(|earlier| !earlier.is(&setting.key));
            rest.push(setting.clone());
            if rest.len() > MAX_KEYS {
                let message = format!("this {} line has more than {MAX_KEYS} keys, the limit", head.key);
                return Err(Error::at(&setting.place, message));
            }
        }
        Ok(Self { head: head.clone(), rest: rest.into() })
    }

    pub(super) fn without(self, keys: &[&str]) -> Self {
        let rest =
            self.rest.iter().filter(|setting| !keys.iter().any(|key| setting.is(key))).cloned().collect();
        Self { head: self.head, rest }
    }

    /// The pair that opens the line, such as `NodeName=n[1-4]`.
    pub fn head(&self) -> &Setting {
        &self.head
    }

    /// The other pairs, each key once.
    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.rest.iter().map(Arc::as_ref)
    }

    pub fn find(&self, key: &str) -> Option<&Setting> {
        self.iter().find(|setting| setting.is(key))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.find(key).map(|setting| setting.value.as_str())
    }
}
