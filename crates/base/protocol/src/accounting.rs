//! Entries of Slurm's accounting database.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::spelling::spelled;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Row {
    Account {
        cluster: String,
        name: String,
    },
    Association {
        cluster: String,
        user: String,
        account: String,
    },
    /// slurmctld needs it before it starts, and only then tells the database what there is to limit.
    Qos(String),
    Limits(String),
}

/// Numbers under the names below, or under those of Slurm's resources. One that is left out is not set.
pub type Figures = BTreeMap<String, u64>;

impl Row {
    pub const SHARES: &str = "shares";
    pub const IS_DEFAULT: &str = "default";
    pub const RUNNING_JOBS: &str = "running jobs";
    pub const SUBMITTED_JOBS: &str = "submitted jobs";

    pub fn id(&self) -> RowId {
        match self.clone() {
            Self::Account { name, .. } => RowId::Account(name),
            Self::Association { user, account, .. } => RowId::Association(user, account),
            Self::Qos(name) => RowId::Qos(name),
            Self::Limits(name) => RowId::Limits(name),
        }
    }
}

spelled! {
    pub enum RowId {
        Account(name: String) = "account {}",
        Association(user: String, account: String) = "association {} in {}",
        Qos(name: String) = "qos {}",
        Limits(qos: String) = "limits {}",
    }
}
