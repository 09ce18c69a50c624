//! Expands node lists within a limit.

use super::Setting;
use crate::{Error, Place, error::excerpt};

const MAX_NAMES_IN_ALL: usize = 2_000_000;

/// Counts expanded names, so that a short file of wide ranges cannot fill the memory.
#[derive(Default)]
pub(super) struct NameBudget {
    spent: usize,
}

impl NameBudget {
    pub fn is_spent(&self) -> bool {
        self.spent > MAX_NAMES_IN_ALL
    }

    pub fn spend(&mut self, names: usize, place: &Place) -> Result<(), Error> {
        self.spent += names;
        if self.is_spent() {
            return Err(Error::at(
                place,
                format!("more than {MAX_NAMES_IN_ALL} node names in all, the limit"),
            ));
        }
        Ok(())
    }

    pub fn expand(&mut self, setting: &Setting) -> Result<Vec<String>, Error> {
        if setting.value.contains('=') {
            let message =
                format!("{} takes the next key for its value; give it one, or check the quotes", setting.key);
            return Err(Error::at(&setting.place, message));
        }
        // Slurm parts names by blanks as well as by commas.
        let mut names = Vec::new();
        for word in setting.value.split_whitespace().map(|word| word.trim_matches(',')) {
            let more = nodeset::expand(word).map_err(|why| {
                Error::at(&setting.place, format!("{}={}: {why}", setting.key, excerpt(&setting.value)))
            })?;
            self.spend(more.len(), &setting.place)?;
            names.extend(more);
        }
        Ok(names)
    }

    /// Pairs a range with the names of its line. One item serves them all, as for several slurmd on a host.
    pub fn one_each(
        &mut self,
        setting: Option<&Setting>,
        nodes: usize,
    ) -> Result<Vec<Option<String>>, Error> {
        let Some(setting) = setting else { return Ok(vec![None; nodes]) };
        let items = self.expand(setting)?;
        if items.len() != 1 && items.len() < nodes {
            let message = format!("{} has {} items for {nodes} nodes", setting.key, items.len());
            return Err(Error::at(&setting.place, message));
        }
        Ok(items.into_iter().map(Some).cycle().take(nodes).collect())
    }
}
