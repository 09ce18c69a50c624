//! The SSH key with which the monitor asks nodes for their health, and the one that carries backups.
//!
//! It is derived from the munge key, which cannot be found from it. So there is no further secret to keep, and
//! every admin plans the same key.

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::{
    hmac,
    signature::{Ed25519KeyPair, KeyPair},
};

const KIND: &str = "ssh-ed25519";

pub struct Key {
    /// As a line of `authorized_keys` has it.
    pub public: String,
    /// In OpenSSH's own format.
    pub private: String,
}

pub fn derive(munge_key: &[u8], purpose: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, munge_key), purpose).as_ref().to_vec()
}

impl Key {
    /// An assumed site has no munge key. It gets a key that opens nothing, and not one that anybody could derive.
    pub fn from_munge(munge_key: &[u8], purpose: &[u8]) -> Self {
        let seed = derive(munge_key, purpose);
        let Some(pair) = Ed25519KeyPair::from_seed_unchecked(&seed).ok().filter(|_| !munge_key.is_empty())
        else {
            return Self { public: format!("{KIND} MADE-BY-APPLY"), private: String::new() };
        };
        let point = pair.public_key().as_ref();
        let public = strings(&[KIND.as_bytes(), point]);
        // Two equal check numbers, the key, an empty comment, and padding that counts up.
        let mut secret = [&[0; 8], &public[..], &strings(&[&[&seed, point].concat(), b""])].concat();
        secret.extend((1..).take(secret.len().next_multiple_of(8) - secret.len()));
        let unencrypted = strings(&[b"none", b"none", b""]);
        let file =
            [b"openssh-key-v1\0", &unencrypted[..], &1_u32.to_be_bytes(), &strings(&[&public, &secret])];
        let lines: String = file.concat().chunks(51).map(|line| STANDARD.encode(line) + "\n").collect();
        let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} OPENSSH PRIVATE KEY-----\n"));
        Self {
            public: format!("{KIND} {}", STANDARD.encode(public)),
            private: format!("{begin}{lines}{end}"),
        }
    }
}

/// Each after its length.
fn strings(parts: &[&[u8]]) -> Vec<u8> {
    parts.iter().flat_map(|part| [&(part.len() as u32).to_be_bytes(), *part].concat()).collect()
}
