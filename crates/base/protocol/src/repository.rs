//! A signed source of packages.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Problem};

/// Nodes and bundles store this, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Repository {
    pub name: String,
    /// It holds no login, and ends in a slash.
    pub url: String,
    /// `None` is the node's own release. One that ends in a slash is a plain folder, without components.
    pub suite: Option<String>,
    pub components: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedRepository {
    pub repository: Repository,
    /// OpenPGP public keys, without armor.
    pub key: Bytes,
}

/// Both parts are secret, since the user may be a token. Neither holds white space.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    pub user: Bytes,
    pub password: Bytes,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RepositoryAccess {
    pub signed: SignedRepository,
    pub login: Option<Login>,
}

/// Fetches the index of each, and leaves the node as it is. The answer has the faults.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TryRepositories(pub Vec<RepositoryAccess>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RepositoryFault {
    pub problem: Problem,
    /// Nothing was got from it at all. A change to the node or to its server may mend that.
    pub is_out_of_reach: bool,
}
