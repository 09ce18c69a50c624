//! OpenSSH public keys. What is refused may be a secret, so no fault here shows the value.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{fault::Fault, field::Text, suggest::one_of};

/// Each type, and how many fields its encoding has after the type's name.
const TYPES: [(&str, usize); 7] = [
    ("ssh-ed25519", 1),
    ("ssh-rsa", 2),
    ("ecdsa-sha2-nistp256", 2),
    ("ecdsa-sha2-nistp384", 2),
    ("ecdsa-sha2-nistp521", 2),
    ("sk-ssh-ed25519@openssh.com", 2),
    ("sk-ecdsa-sha2-nistp256@openssh.com", 3),
];

/// The second is how the body of an OpenSSH private key starts.
const PRIVATE_MARKS: [&str; 3] = ["PRIVATE KEY-----", "b3BlbnNzaC1rZXktdjE", "PuTTY-User-Key-File"];

const PASTE: &str = "paste the one line of the .pub file, as in \"ssh-ed25519 AAAA... name@host\"";

pub fn looks_private(text: &str) -> bool {
    PRIVATE_MARKS.iter().any(|mark| text.contains(mark))
}

/// Whether the text stops in the body of a private key, whose lines bear no mark of their own.
pub fn ends_inside_private(text: &str) -> bool {
    text.rsplit('\n').find(|line| line.contains(PRIVATE_MARKS[0])).is_some_and(|line| !line.contains("-END "))
}

/// A line for `authorized_keys`.
pub fn read(text: &Text) -> Result<String, Fault> {
    let fault = |message: &str, help: &str| Fault::new(&text.span, message, help).concealed();
    if looks_private(text.value) {
        return Err(fault("this is a private key", &format!("take it out of the file, and {PASTE}")));
    }
    let line = text.value.trim();
    if line.contains(text::is_control) {
        let help = "keep each key on one line, in its own quotes";
        return Err(fault("the key holds a newline or another control character", help));
    }
    let (kind, rest) = first_word(line);
    let Some(&(_, field_count)) = TYPES.iter().find(|(known, _)| *known == kind) else {
        let (message, help) = why_no_type(line);
        return Err(fault(message, &help));
    };
    let (encoded, comment) = first_word(rest);
    let blob = STANDARD.decode(encoded).unwrap_or_default();
    match fields(&blob).as_deref() {
        Some([embedded, ..]) if *embedded != kind.as_bytes() => {
            Err(fault(&format!("the key's data is not of the type `{kind}`"), PASTE))
        }
        Some([_, rest @ ..]) if rest.len() == field_count => {
            Ok(format!("{kind} {encoded} {comment}").trim_end().to_owned())
        }
        _ => Err(fault("the key's data is damaged or cut short", PASTE)),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn why_no_type(line: &str) -> (&'static str, String) {
    let types = || TYPES.iter().map(|(name, _)| *name);
    if line.split(' ').any(|word| types().any(|known| known == word)) {
        ("a key cannot have options before its type", "remove all that precedes the type".to_owned())
    } else if line.starts_with(['/', '~', '.']) || line.ends_with(".pub") {
        ("`ssh_keys` takes the key itself, not a file's path", PASTE.to_owned())
    } else if ["ssh-", "ecdsa-", "sk-"].iter().any(|start| line.starts_with(start)) {
        ("the key's type is unknown or no longer accepted", one_of(types()))
    } else {
        ("this is not an OpenSSH public key", PASTE.to_owned())
    }
}

/// Each field is a 32-bit length and that many bytes (RFC 4251).
fn fields(mut blob: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while !blob.is_empty() {
        let (length, rest) = blob.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(usize::try_from(u32::from_be_bytes(*length)).ok()?)?;
        fields.push(field);
        blob = rest;
    }
    Some(fields)
}
