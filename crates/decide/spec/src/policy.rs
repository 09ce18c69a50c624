//! Budgets and end dates.

use std::fmt;

use jiff::civil::{Date, date};

use crate::{Cluster, DEFAULT_ACCOUNT, User, layout::PERIODS};

/// What an account's jobs may use in one period. At least one of the two is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    pub gpu_hours: Option<u32>,
    pub core_hours: Option<u32>,
    pub period: Period,
}

/// Of the calendar, in the controller's time zone. A week starts on Monday.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Period {
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

impl Period {
    pub const ALL: [Self; 5] = [Self::Day, Self::Week, Self::Month, Self::Quarter, Self::Year];

    pub fn name(self) -> &'static str {
        PERIODS[self as usize]
    }

    /// Slurm's `PriorityUsageResetPeriod` clears the use of budgets too. That does no harm only where it falls on
    /// the start of this period. Slurm's weeks start on Sunday.
    pub fn survives_reset(self, slurms: &str) -> bool {
        match slurms.to_ascii_uppercase().as_str() {
            "NONE" => true,
            "DAILY" | "WEEKLY" => self == Self::Day,
            "MONTHLY" => matches!(self, Self::Day | Self::Month),
            "QUARTERLY" => matches!(self, Self::Day | Self::Month | Self::Quarter),
            "YEARLY" => self != Self::Week,
            _ => false,
        }
    }
}

/// The first day on which a user is shut out. It starts at midnight UTC, as `/etc/shadow` has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EndDate(pub(crate) Date);

impl EndDate {
    /// Since 1970.
    pub fn seconds(self) -> i64 {
        self.0.duration_since(date(1970, 1, 1)).as_secs()
    }

    pub fn day(self) -> u32 {
        (self.seconds() / 86_400) as u32
    }
}

impl fmt::Display for EndDate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl User {
    /// Never empty. The first is the user's default.
    pub fn slurm_accounts(&self) -> impl Iterator<Item = &str> {
        self.accounts.iter().map(String::as_str).chain(self.accounts.is_empty().then_some(DEFAULT_ACCOUNT))
    }
}

impl Cluster {
    /// Each with the name of its account.
    pub fn budgets(&self) -> impl Iterator<Item = (&str, Budget)> {
        let accounts = self.slurm.accounting.iter().flat_map(|accounting| &accounting.accounts);
        accounts.filter_map(|account| Some((account.name.as_str(), account.budget?)))
    }

    pub fn has_budgets(&self) -> bool {
        self.budgets().next().is_some()
    }
}
