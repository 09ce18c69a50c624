//! A limit on what each user stores in a share.

use serde::{Deserialize, Serialize};

/// What the cluster file says, for `check`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExpectedQuota {
    pub bytes: u64,
    /// The server's unit that gives new users the limit.
    pub unit: String,
}

pub fn unit(share: &str) -> String {
    format!("beowright-quota-{share}.service")
}

/// As the share's server has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct QuotaState {
    pub is_enforced: bool,
    /// The limit that new users get.
    pub bytes: Option<u64>,
    /// Those who have used their limit up.
    pub full: Vec<UserQuota>,
    /// Those to whom someone has given another limit.
    pub by_hand: Vec<UserQuota>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UserQuota {
    /// The uid, for a user without a name.
    pub user: String,
    pub used: u64,
    pub limit: u64,
}
