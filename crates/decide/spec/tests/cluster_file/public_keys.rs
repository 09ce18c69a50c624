use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{
    prelude::*,
    sample::{Index, select},
};
use spec::Error;

use crate::{UNMANAGED, assert_faults, edited, parse, seeded};

/// The lengths of the fields that follow each type's name, as ssh-keygen writes them.
const TYPES: [(&str, &[usize]); 7] = [
    ("ssh-ed25519", &[32]),
    ("ssh-rsa", &[3, 385]),
    ("ecdsa-sha2-nistp256", &[8, 65]),
    ("ecdsa-sha2-nistp384", &[8, 97]),
    ("ecdsa-sha2-nistp521", &[8, 133]),
    ("sk-ssh-ed25519@openssh.com", &[32, 4]),
    ("sk-ecdsa-sha2-nistp256@openssh.com", &[8, 65, 4]),
];

fn key((kind, lengths): (&str, &[usize])) -> String {
    let fields = [kind.as_bytes().to_vec()].into_iter().chain(lengths.iter().map(|&length| vec![7; length]));
    let blob: Vec<_> =
        fields.flat_map(|field| [(field.len() as u32).to_be_bytes().to_vec(), field].concat()).collect();
    format!("{kind} {}", STANDARD.encode(blob))
}

fn keys(text: &str) -> Result<Vec<String>, Error> {
    let line = format!("ssh_keys = {}", toml_edit::Value::from(text));
    Ok(parse(&edited("uid = 2001", &line))?.users.remove(0).ssh_keys)
}

#[test]
fn every_type_is_read_with_or_without_a_comment() {
    for key in TYPES.map(key) {
        assert_eq!(keys(&key), Ok(vec![key.clone()]));
        assert_eq!(keys(&format!("  {key}   Zoë's desk\r\n")), Ok(vec![format!("{key} Zoë's desk")]));
    }
}

#[test]
fn refusals() {
    let good = key(TYPES[0]);
    for (text, words) in [
        (format!("{good}\\n{good}"), "holds a newline"),
        (format!("no-pty {good}"), "cannot have options"),
        (good.replacen("ssh-ed25519", "ssh-rsa", 1), "not of the type `ssh-rsa`"),
        (key(("ssh-rsa", &[3])), "damaged or cut short"),
        (key(("ssh-dss", &[1, 1, 1, 1])), "no longer accepted"),
        ("ssh-ed25519".into(), "damaged or cut short"),
        ("~/.ssh/id_ed25519.pub".into(), "not a file's path"),
        (String::new(), "not an OpenSSH public key"),
    ] {
        assert_faults(UNMANAGED, &[("uid = 2001", &format!("ssh_keys = [§\"{text}\"]"), words)]);
    }
}

#[test]
fn a_secret_is_never_shown() {
    let private = "-----BEGIN OPENSSH PRIVATE KEY-----\nsesame\n-----END OPENSSH PRIVATE KEY-----";
    assert_eq!(keys(private).unwrap_err().message(), "this is a private key");
    for line in [
        "ssh_keys = 'sesame'".to_owned(),
        "ssh_keys = ['sesame', 1]".to_owned(),
        format!("ssh_keys = '''{private}'''"),
        format!("ssh_keys = \"{private}\""),
        format!("ssh_key = {private:?}"),
    ] {
        let report = parse(&edited("uid = 2001", &line)).unwrap_err().to_string();
        assert!(!report.contains("sesame"), "{report}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_key_that_lost_characters_is_refused(kind in select(&TYPES[..]), at: Index, cut in 1..9_usize) {
        let mut key = key(kind);
        let at = at.index(key.len());
        key.replace_range(at..key.len().min(at + cut), "");
        prop_assert_eq!(keys(&key).map_err(|error| error.line()), Err(Some(33)));
    }

    #[test]
    fn a_comment_never_adds_a_line(comment in "[a é\"\\\\\n\r\t\u{0}\u{85}]{0,4}") {
        let key = key(TYPES[0]);
        match keys(&format!("{key} {comment}")) {
            Ok(read) => prop_assert!(read[0].starts_with(&key) && !read[0].contains(char::is_control)),
            Err(error) => prop_assert!(error.message().contains("control character")),
        }
    }
}
