//! The parts of a value with which a release of Slurm does not start.

use super::{Known, Standing, value_problem};
use crate::Version;

/// Which plugins a value may name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plugins {
    Slurms,
    /// With a `PluginDir`, the site may have written its own.
    Any,
}

impl Plugins {
    pub fn with(plugin_dir: Option<&str>) -> Self {
        plugin_dir.map_or(Self::Slurms, |_| Self::Any)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefusedWord<'v> {
    /// One item of a list, or else the whole value.
    pub word: &'v str,
    pub why: String,
}

impl Known {
    pub fn refused_words<'v>(
        &self,
        value: &'v str,
        version: Version,
        plugins: Plugins,
    ) -> Vec<RefusedWord<'v>> {
        let key = self.name;
        let is_checked = self.is_checked_at_start(version);
        if let Some(wanted) = self.wanted_for(value).filter(|_| is_checked) {
            return vec![RefusedWord {
                word: value,
                why: format!("{key} cannot be {value}: Slurm wants {wanted}"),
            }];
        }
        let Some(choices) = self.choices() else {
            let why = value_problem(key, value, version);
            return Vec::from_iter(why.map(|why| RefusedWord { word: value, why }));
        };
        let by_standing = |word| match choices.standing(word, version) {
            _ if !is_checked || !choices.are_enforced(version) => None,
            Standing::Known => None,
            Standing::Unknown if plugins == Plugins::Any && choices.are_plugins() => None,
            Standing::Unknown => Some(format!("{key} cannot be {word} in Slurm {version}")),
            Standing::Gone(release) => Some(format!("{key}={word} went with Slurm {release}")),
            Standing::Early(release) => Some(format!("{key}={word} needs Slurm {release}, not {version}")),
        };
        let refused = |word| {
            Some(RefusedWord { word, why: value_problem(key, word, version).or_else(|| by_standing(word))? })
        };
        choices.items(value, version).into_iter().filter_map(refused).collect()
    }
}
