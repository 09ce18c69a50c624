//! The limit on what each user stores in a share. No file is touched, and nothing is unmounted.

use protocol::{Action, Effect, quota::UserQuota};
use serde::{Deserialize, Serialize};
use text::size::in_words;

use super::{
    Context, Kind, Sides, Step,
    words::{presence, swap},
};
use crate::{
    error::Result,
    quota::{self, Mode, Table},
};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct State {
    mode: Mode,
    bytes: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QuotaEdit {
    path: String,
    state: Sides<State>,
    /// Those who store more than the new limit, where the file system has counted so far.
    over: Vec<UserQuota>,
}

impl QuotaEdit {
    fn to(path: &str, after: State) -> Result<Option<Self>> {
        let mode = quota::mode(path)?;
        if mode == Mode::Off && after.mode == Mode::Enforced {
            quota::check_support(path)?;
        }
        let table = if mode == Mode::Off { Table::default() } else { Table::read(path)? };
        let state = Sides::if_different(State { mode, bytes: table.usual() }, after);
        // A file system that counts by itself never stops, and one that does not is never made to.
        let is_reached = mode != Mode::Enforced && after.mode != Mode::Enforced && table.usual().is_none();
        Ok(state.filter(|_| !is_reached).map(|state| Self {
            path: path.to_owned(),
            state,
            over: after.bytes.map(|bytes| table.over(bytes)).unwrap_or_default(),
        }))
    }
}

fn over_in_words(user: &UserQuota) -> String {
    format!(
        "{} stores {}, and can write nothing more until that is under the quota",
        user.user,
        in_words(user.used)
    )
}

impl Kind for QuotaEdit {
    /// The mount point, and the limit in bytes.
    type Wanted<'a> = (&'a str, u64);

    fn towards((path, bytes): Self::Wanted<'_>, _: &Context) -> Result<Option<Self>> {
        Self::to(path, State { mode: Mode::Enforced, bytes: Some(bytes) })
    }

    fn back(&self, _: &Step, _: &mut Context) -> Result<Option<Self>> {
        Self::to(&self.path, self.state.before)
    }

    fn describe(&self) -> (Action, String) {
        let Sides { before, after } = self.state;
        let limit = |state: State| state.bytes.map(|bytes| format!("{} for each user", in_words(bytes)));
        let switch = |state: State| {
            Some(if state.mode == Mode::Enforced { "quotas are on" } else { "quotas are off" }.to_owned())
        };
        let over: String = self.over.iter().map(|user| format!("+{}\n", over_in_words(user))).collect();
        let action = if before.bytes.or(after.bytes).is_none() {
            Action::Update
        } else {
            presence(before.bytes.is_some(), after.bytes.is_some())
        };
        (action, swap(switch(before), switch(after)) + &swap(limit(before), limit(after)) + &over)
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        let (path, State { mode, bytes }) = (&self.path, self.state.after);
        let _turn = quota::lock()?;
        if mode == Mode::Enforced {
            if self.state.before.mode == Mode::Off {
                (node.note)(format!("counting what each user stores in {path}"));
            }
            quota::enforce(path, true)?;
        }
        let table = Table::read(path)?;
        let over = bytes.map(|bytes| table.over(bytes)).unwrap_or_default();
        node.kept.extend(over.iter().map(|user| format!("in {path}, {}", over_in_words(user))));
        table.set_usual(path, bytes)?;
        if mode != Mode::Enforced {
            quota::stop_enforcing(path, Table::read(path)?.holds_limits())?;
        }
        Ok(())
    }

    fn presumed((path, bytes): Self::Wanted<'_>, _: &Context) -> Result<Option<Self>> {
        let state = Sides {
            before: State { mode: Mode::Off, bytes: None },
            after: State { mode: Mode::Enforced, bytes: Some(bytes) },
        };
        let is_ours = quota::mode(path)? != Mode::Off && Table::read(path)?.usual().is_some();
        Ok(is_ours.then(|| Self { path: path.to_owned(), state, over: Vec::new() }))
    }
}
