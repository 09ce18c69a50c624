//! Tells a damaged store from a disk that is full or busy.

use std::fmt::Display;

use protocol::Problem;
use rusqlite::ErrorCode;

use super::{Store, open};
use crate::lock;

const TABLES: [&str; 8] =
    ["events", "alerts", "silences", "letters", "memories", "batches", "shards", "trends"];

impl Store {
    /// Looks through the whole file, so that damage shows before somebody needs that part.
    pub fn verify(&self) {
        let look = || {
            let connection = open::connect(&self.folder.join(open::FILE), self.log_index)?;
            TABLES
                .iter()
                .try_for_each(|table| connection.prepare(&format!("SELECT * FROM {table}")).map(drop))?;
            connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))
        };
        match look() {
            Ok(verdict) if verdict == "ok" => {}
            Ok(verdict) => self.note_damage(verdict.lines().last().unwrap_or_default()),
            Err(error) => _ = self.note_if_damage(&error),
        }
    }

    pub(super) fn note_if_damage(&self, error: &rusqlite::Error) -> bool {
        use ErrorCode::*;
        // Without a code, a table is missing or a row makes no sense.
        let is_damage =
            matches!(error.sqlite_error_code(), None | Some(DatabaseCorrupt | NotADatabase | Unknown));
        if is_damage {
            self.note_damage(error);
        }
        is_damage
    }

    fn note_damage(&self, cause: impl Display) {
        lock(&self.damage).get_or_insert_with(|| {
            let path = self.folder.join(open::FILE);
            Problem::new(
                format!("{} is damaged: {cause}", path.display()),
                "stop the monitor, and restore that file or move it away and lose the history",
            )
        });
    }
}
