//! The parts of a diff that several kinds have.

use protocol::{Action, Permissions};

pub fn presence(before: bool, after: bool) -> Action {
    match (before, after) {
        (false, _) => Action::Create,
        (true, false) => Action::Remove,
        (true, true) => Action::Update,
    }
}

/// A `-` line and a `+` line, unless they are the same.
pub fn swap(before: Option<String>, after: Option<String>) -> String {
    if before == after {
        return String::new();
    }
    let line =
        |sign: char, side: Option<String>| side.map(|text| format!("{sign}{text}\n")).unwrap_or_default();
    line('-', before) + &line('+', after)
}

pub fn changed_lines(before: &[String], after: &[String]) -> String {
    let only = |sign, these: &[String], those: &[String]| -> String {
        these.iter().filter(|line| !those.contains(line)).map(|line| format!("{sign}{line}\n")).collect()
    };
    only('-', before, after) + &only('+', after, before)
}

pub fn ownership(permissions: &Permissions) -> String {
    format!("owner {}:{}, mode {:04o}", permissions.owner, permissions.group, permissions.mode)
}
