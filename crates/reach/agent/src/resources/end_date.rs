//! The day on which a local user's account expires.

use protocol::{Action, Effect};
use serde::{Deserialize, Serialize};

use super::{
    Context, Kind, Sides, Step, Turn,
    words::{presence, swap},
};
use crate::{
    accounts::{LOCKED_EXPIRY, expiry},
    error::Result,
    process::run,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EndDateEdit {
    user: String,
    /// Counted from 1970.
    day: Sides<Option<u32>>,
}

impl EndDateEdit {
    fn between(user: &str, before: Option<u32>, after: Option<u32>) -> Option<Self> {
        Some(Self { user: user.to_owned(), day: Sides::if_different(before, after)? })
    }
}

/// A removed user is locked through the same field.
fn is_lock(day: &u32) -> bool {
    day.to_string() == LOCKED_EXPIRY
}

impl Kind for EndDateEdit {
    /// The user and the day.
    type Wanted<'a> = (&'a str, u32);

    /// A user who is wanted is unlocked before this is made.
    fn towards((user, day): (&str, u32), _: &Context) -> Result<Option<Self>> {
        Ok(Self::between(user, expiry(user)?.filter(|day| !is_lock(day)), Some(day)))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        let is_there = node.accounts.user(&self.user).is_some();
        let found = expiry(&self.user)?.filter(|day| !is_lock(day));
        Ok(Self::between(&self.user, found, self.day.before).filter(|_| is_there))
    }

    fn describe(&self) -> (Action, String) {
        let words = |day: Option<u32>| {
            let start = jiff::Timestamp::from_second(i64::from(day?) * 86_400).unwrap_or_default();
            Some(format!("no login from {} on", start.strftime("%F")))
        };
        let Sides { before, after } = self.day;
        (presence(before.is_some(), after.is_some()), swap(words(before), words(after)))
    }

    /// Logins and jobs go on.
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, _: &mut Context) -> Result<()> {
        if expiry(&self.user)?.is_some_and(|day| is_lock(&day)) {
            return Ok(());
        }
        let day = self.day.after.map(|day| day.to_string()).unwrap_or_default();
        run(&["usermod", "--expiredate", &day, &self.user]).map(drop)
    }

    fn presumed((user, day): (&str, u32), _: &Context) -> Result<Option<Self>> {
        Ok(Self::between(user, None, Some(day)))
    }

    /// Before its user is locked, so that the journal has the day, and an undo sets it once the user is open again.
    fn turn(&self) -> Turn {
        Turn::Rows
    }
}
