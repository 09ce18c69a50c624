//! Where the cluster's key is kept, and how messages refer to it. It is munge's, unless Slurm authenticates by itself.

use platform::PLATFORMS;
use protocol::{Bytes, Facts};
use spec::Cluster;

use super::options::uses_slurm_auth;
use crate::installed_slurm::content_in_use;

/// The unit, and its account.
pub const MUNGE: &str = "munge";
pub const KEY: &str = "/etc/munge/munge.key";
/// The controller's own copy, under `STATE_DIR`.
pub const KEPT_KEY: &str = "cluster/munge.key";
pub const NEW_KEY_COMMAND: &str = "beowright apply --new-munge-key";
pub const KEY_BYTES: usize = 128;

/// Among Slurm's files, for `auth/slurm`.
pub const SLURM_KEY: &str = "slurm.key";
/// Several keys in the place of that one, which a site rotates itself.
pub const SLURM_KEY_SET: &str = "slurm.jwks";

/// Where `apply` puts the key on each node.
pub fn key_path(cluster: &Cluster) -> String {
    if uses_slurm_auth(cluster) { PLATFORMS[0].slurm_file(SLURM_KEY) } else { KEY.to_owned() }
}

/// The one that the node has now.
pub fn key_of<'a>(cluster: &Cluster, facts: &'a Facts) -> Option<&'a Bytes> {
    if uses_slurm_auth(cluster) { content_in_use(facts, SLURM_KEY) } else { facts.paths.content(KEY) }
}

/// The survey asks for it only under `auth/slurm`.
pub fn key_set_of(facts: &Facts) -> Option<&Bytes> {
    content_in_use(facts, SLURM_KEY_SET)
}

/// Tells keys apart, and nothing of them.
pub fn fingerprint(key: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, &[b"beowright munge key ", key].concat());
    digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
