//! Tells OpenPGP public keys from whatever else a file may hold (RFC 9580).

use base64::{Engine, engine::general_purpose::STANDARD};

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const BEGIN_PRIVATE: &str = "PRIVATE KEY";

const SIGNATURE: u8 = 2;
const PUBLIC_KEY: u8 = 6;
const SECRET_KEYS: [u8; 2] = [5, 7];
/// Marker, trust, user id, subkey, user attribute and padding.
const OTHER_PARTS: [u8; 6] = [10, 12, 13, 14, 17, 21];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadKey {
    Private,
    /// GnuPG's own database.
    Keybox,
    Damaged,
    NoKey,
}

/// The packets of all keys in the file, which may be armored.
pub fn public_keys(content: &[u8]) -> Result<Vec<u8>, BadKey> {
    let text = text::file::tidy(&String::from_utf8_lossy(content));
    let packets = if text.lines().any(|line| line.contains("-----BEGIN") && line.contains(BEGIN_PRIVATE)) {
        return Err(BadKey::Private);
    } else if content.get(8..12) == Some(b"KBXf") {
        return Err(BadKey::Keybox);
    } else if text.contains(BEGIN) {
        dearmor(&text).ok_or(BadKey::Damaged)?
    } else {
        content.to_vec()
    };
    check(&packets).map(|()| packets)
}

fn dearmor(text: &str) -> Option<Vec<u8>> {
    let mut packets = Vec::new();
    for block in text.split(BEGIN).skip(1) {
        let lines = block.split_once(END)?.0.lines().map(str::trim);
        let is_checksum = |line: &str| line.len() == 5 && line.starts_with('=');
        let body: String = lines.filter(|line| !line.contains(':') && !is_checksum(line)).collect();
        STANDARD.decode_vec(body, &mut packets).ok()?;
    }
    Some(packets)
}

fn check(mut rest: &[u8]) -> Result<(), BadKey> {
    match rest.first().and_then(|&first| tag(first)) {
        Some(PUBLIC_KEY) => {}
        Some(tag) if SECRET_KEYS.contains(&tag) => return Err(BadKey::Private),
        _ => return Err(BadKey::NoKey),
    }
    let mut is_signed = false;
    while !rest.is_empty() {
        let (tag, body, after) = packet(rest).ok_or(BadKey::Damaged)?;
        match tag {
            PUBLIC_KEY if matches!(body, [3..=6, ..]) => is_signed = false,
            SIGNATURE => is_signed = true,
            _ if SECRET_KEYS.contains(&tag) => return Err(BadKey::Private),
            _ if OTHER_PARTS.contains(&tag) => {}
            _ => return Err(BadKey::Damaged),
        }
        rest = after;
    }
    if is_signed { Ok(()) } else { Err(BadKey::Damaged) }
}

fn tag(first: u8) -> Option<u8> {
    match first >> 6 {
        0b11 => Some(first & 0x3f),
        0b10 => Some(first >> 2 & 0x0f),
        _ => None,
    }
}

/// Its tag, its body, and what follows it. No packet of a key has an open length.
fn packet(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let number = |digits: &[u8]| digits.iter().fold(0, |number, &digit| number << 8 | usize::from(digit));
    let (length, rest) = match (first & 0x40 != 0, rest) {
        (true, [length @ ..192, rest @ ..]) => (usize::from(*length), rest),
        (true, [high @ ..224, low, rest @ ..]) => (number(&[high - 192, *low]) + 192, rest),
        (true, [255, rest @ ..]) => (number(rest.get(..4)?), &rest[4..]),
        (false, _) if first & 3 < 3 => {
            let (digits, rest) = rest.split_at_checked(1 << (first & 3))?;
            (number(digits), rest)
        }
        _ => return None,
    };
    let (body, rest) = rest.split_at_checked(length)?;
    Some((tag(first)?, body, rest))
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    const ARMORED: &str = include_str!("../tests/data/archive.asc");

    #[test]
    fn a_key_is_read_however_it_was_saved() {
        let binary = public_keys(ARMORED.as_bytes()).unwrap();
        assert_eq!(public_keys(&binary), Ok(binary.clone()));
        let commented = ARMORED.replacen('\n', "\nComment: ours\n", 1);
        let saved = format!("\u{feff}Our key\r\n{}", commented.replace('\n', "\r\n").trim_end());
        assert_eq!(public_keys(saved.as_bytes()), Ok(binary.clone()));
        assert_eq!(public_keys(ARMORED.repeat(2).as_bytes()), Ok(binary.repeat(2)));
    }

    #[test]
    fn anything_else_is_told_apart() {
        let binary = public_keys(ARMORED.as_bytes()).unwrap();
        for (content, why) in [
            (&b""[..], BadKey::NoKey),
            (b"<html>404</html>", BadKey::NoKey),
            (b"-----BEGIN PGP SIGNATURE-----", BadKey::NoKey),
            (ARMORED.replace("PUBLIC", "PRIVATE").as_bytes(), BadKey::Private),
            (&[&binary[..], &[0x94, 1, 4]].concat(), BadKey::Private),
            (b"\0\0\0\x20\x01\x01\0\x02KBXf", BadKey::Keybox),
            (&ARMORED.as_bytes()[..200], BadKey::Damaged),
            (&binary[..binary.len() - 1], BadKey::Damaged),
        ] {
            assert_eq!(public_keys(content), Err(why));
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_accepted_of_a_changed_key_is_unchanged(at in 0..200_usize, byte: u8, end in 0..300_usize) {
            let mut key = public_keys(ARMORED.as_bytes()).unwrap();
            key[at] = byte;
            key.truncate(end);
            prop_assert!(public_keys(&key).ok().is_none_or(|packets| packets == key));
        }
    }
}
