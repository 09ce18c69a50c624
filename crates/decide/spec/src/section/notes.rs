//! Sentences on keys that are valid but have no effect as the file stands.

use crate::field::Table;

#[derive(Default)]
pub struct Notes(pub Vec<String>);

impl Notes {
    /// Names those of `keys` that `table` has, if any.
    pub fn unmanaged(&mut self, title: &str, lacks: &str, table: &Table, keys: &[&str]) {
        let idle = keys.iter().filter(|key| table.get(key).is_some()).map(|key| format!("`{key}`"));
        self.no_effect(&format!("{title} has no {lacks}, so it is not managed"), &idle.collect::<Vec<_>>());
    }

    pub fn no_effect(&mut self, cause: &str, idle: &[String]) {
        match idle {
            [] => {}
            [only] => self.0.push(format!("{cause}: {only} has no effect")),
            [most @ .., last] => {
                self.0.push(format!("{cause}: {} and {last} have no effect", most.join(", ")))
            }
        }
    }
}
