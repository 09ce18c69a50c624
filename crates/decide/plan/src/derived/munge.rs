//! Where the munge key is kept, and how messages refer to it.

/// The unit, and its account.
pub const MUNGE: &str = "munge";
pub const KEY: &str = "/etc/munge/munge.key";
/// The controller's own copy, under `STATE_DIR`.
pub const KEPT_KEY: &str = "cluster/munge.key";
pub const NEW_KEY_COMMAND: &str = "beowright apply --new-munge-key";
pub const KEY_BYTES: usize = 128;

/// Tells keys apart, and nothing of them.
pub fn fingerprint(key: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, &[b"beowright munge key ", key].concat());
    digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
