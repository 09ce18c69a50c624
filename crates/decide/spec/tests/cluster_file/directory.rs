//! `[directory]` and the files that it names.

use std::fs;

use spec::{Directory, Source};

const CLUSTER: &str = r#"name = "a"
[networks.lan]
subnet = "10.0.0.0/24"
[[nodes]]
names = "head"
roles = ["controller", "compute"]
addresses = { lan = "10.0.0.1" }
[directory]
ldap = ["LDAPS://ldap.example.org/", "ldap://[::1]:10389"]
base = "ou=a\\, b,dc=org"
ca = "ca.pem"
bind_dn = "cn=reader"
bind_password_file = "password"
groups = ["vision"]
"#;
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n";

fn load(text: &str, ca: &str, password: &str) -> Result<Directory, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("ca.pem"), ca).unwrap();
    fs::write(folder.path().join("password"), password).unwrap();
    let cluster = Source::new(folder.path().join("cluster.toml"), text).load();
    cluster.map(|cluster| cluster.directory.unwrap()).map_err(|error| error.to_string())
}

#[test]
fn files_are_read_as_people_save_them_and_a_key_stays_behind() {
    let ca = format!("\u{feff}-----BEGIN PRIVATE KEY-----\nS0VZ\n-----END PRIVATE KEY-----\n{CERTIFICATE}");
    let server = load(CLUSTER, &ca.replace('\n', "\r\n"), "\u{feff}a #b\r\n").unwrap().server;
    assert_eq!(server.urls, ["ldaps://ldap.example.org", "ldap://[::1]:10389"]);
    assert_eq!([server.ca.unwrap().text(), server.bind.unwrap().password.text()], [CERTIFICATE, "a #b"]);
}

#[test]
fn each_fault_is_named_without_the_password() {
    for (old, new, words) in [
        ("LDAPS://", "https://", "is not the address of an LDAP server"),
        ("LDAPS://", "ldaps://me:hunter2@", "holds a login"),
        (":10389", ":0", "is not the address"),
        ("dc=org", "dc=org?sub", "is not a DN"),
        ("bind_dn = \"cn=reader\"\n", "", "`bind_dn` is missing"),
        ("\"ca.pem\"", "\"password\"", "holds no whole certificate"),
        ("\"ca.pem\"", "\"none.pem\"", "is missing"),
        ("\"vision\"", "\"a, b\"", "cannot be a group's name"),
        ("groups = [\"vision\"]\n", "", "nobody from the directory could log in"),
    ] {
        let error = load(&CLUSTER.replace(old, new), CERTIFICATE, "hunter2").unwrap_err();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
    for (password, words) in
        [("\n", "is empty"), ("hunter2\nb", "more than one line"), ("hunter2 \n", "a space")]
    {
        let error = load(CLUSTER, CERTIFICATE, password).unwrap_err();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}
