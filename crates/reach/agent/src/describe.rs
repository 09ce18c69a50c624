//! Puts a step into words. No secret passes through here.

use protocol::{
    AccountKind, Action, Change, Effect, Figures, FileState, LinkState, Permissions, Service, UnitState,
};
use text::{size, unified_diff};

use crate::{
    accounts::Standing,
    part::Part,
    step::{Edit, Sides, Step, content},
};

pub fn describe(step: &Step) -> Change {
    let (action, diff) = match &step.edit {
        Edit::File { secret, file, .. } => {
            (presence(file.before.is_some(), file.after.is_some()), file_diff(file, *secret))
        }
        Edit::Part { part, file, .. } => part_diff(part, file),
        Edit::Folder { permissions: Sides { before, after }, .. } => (
            presence(before.is_some(), after.is_some()),
            swap(before.as_ref().map(ownership), after.as_ref().map(ownership)),
        ),
        Edit::Hostname(name) => (Action::Update, swap(Some(name.before.clone()), Some(name.after.clone()))),
        Edit::Packages { install, remove, .. } => {
            let list = |names: &[String]| (!names.is_empty()).then(|| names.join(" "));
            match swap(list(remove), list(install)) {
                diff if diff.is_empty() => {
                    (Action::Install, "finish the installation that was cut off\n".to_owned())
                }
                diff => (if install.is_empty() { Action::Remove } else { Action::Install }, diff),
            }
        }
        Edit::Account { account, standing } => match (standing.before, standing.after) {
            (_, Standing::Absent | Standing::Locked) => (Action::Lock, "its files stay\n".to_owned()),
            (Standing::Absent, _) => {
                let kind = if account.kind == AccountKind::System { ", for the system" } else { "" };
                (
                    Action::Create,
                    format!("+uid {}, group {} ({}){kind}\n", account.uid, account.group, account.gid),
                )
            }
            (Standing::Locked, _) => (Action::Update, "-locked\n+open\n".to_owned()),
            _ => (Action::Update, "+home folder\n".to_owned()),
        },
        Edit::Service { service, state, stale } => service_diff(service, state, *stale),
        Edit::PortMode(change) => return change.describe(),
        Edit::Group { gid, .. } => (Action::Create, format!("+gid {gid}\n")),
        Edit::Membership { is_member, .. } => (presence(is_member.before, is_member.after), String::new()),
        Edit::Link { manager, state, .. } => (
            Action::Restart,
            format!(
                "through {manager}\n{}",
                changed_lines(&link_lines(&state.before), &link_lines(&state.after))
            ),
        ),
        Edit::Volume { volume, before } => {
            let (old, new) = (before.as_ref().map(|found| found.bytes), volume.bytes);
            let sizes = swap(old.map(size::in_words), Some(size::in_words(new.max(old.unwrap_or(0)))));
            let rest = match before {
                Some(found) if !found.is_blank => "+its file system grows to fill it\n",
                _ => "+a new ext4 file system, since it is blank\n",
            };
            (presence(before.is_some(), true), sizes + rest)
        }
        Edit::MountLimits { limits, .. } => {
            (Action::Update, swap(Some(limits.before.to_string()), Some(limits.after.to_string())))
        }
        Edit::StateMove(moved) => (Action::Update, swap(Some(moved.from.clone()), Some(moved.to.clone()))),
        Edit::Accounting { figures: Sides { before, after }, .. } => (
            presence(before.is_some(), after.is_some()),
            changed_lines(&figure_lines(before), &figure_lines(after)),
        ),
    };
    Change { effects: effects(step, action), ..Change::new(step.id.clone(), action, diff) }
}

fn effects(step: &Step, action: Action) -> Vec<Effect> {
    match &step.edit {
        Edit::Service { service, .. } => match (action, step.id.mount_point()) {
            (Action::Start, Some(folder)) => vec![Effect::Mounts(folder)],
            (Action::Restart, Some(folder)) => vec![Effect::Unmounts(folder.clone()), Effect::Mounts(folder)],
            (Action::Stop, Some(folder)) => vec![Effect::Unmounts(folder)],
            (Action::Start, None) => vec![Effect::Starts(service.unit.clone())],
            (Action::Restart, None) => vec![Effect::Restarts(service.unit.clone())],
            (Action::Stop, None) => vec![Effect::Stops(service.unit.clone())],
            _ => Vec::new(),
        },
        Edit::Link { name, state: Sides { before, after }, .. } => {
            let fixed = before.fixed.iter().filter(|address| !after.fixed.contains(address));
            let leased = before.leased.iter().filter(|address| !after.leased.contains(address));
            let lost = fixed.chain(leased).copied().map(Effect::RemovesAddress);
            [Effect::ResetsInterface(name.clone())].into_iter().chain(lost).collect()
        }
        Edit::Account { account, .. } if action == Action::Lock => {
            vec![Effect::LocksUser(account.name.clone())]
        }
        Edit::StateMove(moved) => vec![Effect::MovesState(moved.unit.clone())],
        _ => Vec::new(),
    }
}

fn presence(before: bool, after: bool) -> Action {
    match (before, after) {
        (false, _) => Action::Create,
        (true, false) => Action::Remove,
        (true, true) => Action::Update,
    }
}

fn swap(before: Option<String>, after: Option<String>) -> String {
    if before == after {
        return String::new();
    }
    let line =
        |sign: char, side: Option<String>| side.map(|text| format!("{sign}{text}\n")).unwrap_or_default();
    line('-', before) + &line('+', after)
}

fn changed_lines(before: &[String], after: &[String]) -> String {
    let only = |sign, these: &[String], those: &[String]| -> String {
        these.iter().filter(|line| !those.contains(line)).map(|line| format!("{sign}{line}\n")).collect()
    };
    only('-', before, after) + &only('+', after, before)
}

fn link_lines(state: &LinkState) -> Vec<String> {
    let fixed = state.fixed.iter().map(|address| format!("address {address}"));
    let leased = state.leased.iter().map(|address| format!("address {address}, from DHCP"));
    let gateway = state.gateway.map(|gateway| format!("gateway {gateway}"));
    fixed
        .chain(leased)
        .chain(gateway)
        .chain(state.mode.map(|mode| format!("{mode} mode")))
        .chain([format!("mtu {}", state.mtu)])
        .collect()
}

fn figure_lines(figures: &Option<Figures>) -> Vec<String> {
    figures.iter().flatten().map(|(name, figure)| format!("{name} = {figure}")).collect()
}

fn ownership(permissions: &Permissions) -> String {
    format!("owner {}:{}, mode {:04o}", permissions.owner, permissions.group, permissions.mode)
}

fn file_diff(file: &Sides<Option<FileState>>, secret: bool) -> String {
    let heading = |state: &FileState| match state {
        FileState::Regular { permissions, .. } => ownership(permissions),
        FileState::Link { target } => format!("link to {target}"),
    };
    let (before, after) = (content(&file.before), content(&file.after));
    let body = match secret {
        _ if before == after => String::new(),
        true => "(the content is secret)\n".to_owned(),
        false => text_diff(before, after),
    };
    swap(file.before.as_ref().map(heading), file.after.as_ref().map(heading)) + &body
}

/// A file that someone else wrote may hold a password, such as `AccountingStoragePass=`.
fn text_diff(before: &[u8], after: &[u8]) -> String {
    let diff = unified_diff(&String::from_utf8_lossy(before), &String::from_utf8_lossy(after));
    let hide = |line: &str| {
        let lower = line.to_ascii_lowercase().replace('\t', " ");
        let starts = ["pass", "password", "secret", "token"].into_iter().flat_map(|word| {
            let ends: Vec<_> = lower.match_indices(word).map(|(at, _)| at + word.len()).collect();
            ends.into_iter().filter(|&end| lower[end..].trim_start().starts_with('='))
        });
        match starts.min() {
            Some(end) => format!("{}=(hidden)\n", &line[..end]),
            None => format!("{line}\n"),
        }
    };
    diff.split_terminator('\n').map(hide).collect()
}

fn part_diff(part: &Part, file: &Sides<Option<FileState>>) -> (Action, String) {
    let (before, after) = (part.extract(content(&file.before)), part.extract(content(&file.after)));
    let action = if matches!(part, Part::Block(_)) {
        presence(!before.is_empty(), !after.is_empty())
    } else {
        Action::Update
    };
    (action, text_diff(&before, &after))
}

fn service_diff(service: &Service, state: &Sides<UnitState>, stale: bool) -> (Action, String) {
    let at_boot = |state: UnitState| {
        Some(if state.enabled { "starts at boot" } else { "does not start at boot" }.to_owned())
    };
    let action = match (state.before.running, state.after.running) {
        (false, true) => Action::Start,
        (true, false) => Action::Stop,
        (true, true) if stale && service.reloads => Action::Reload,
        (true, true) if stale => Action::Restart,
        _ => Action::Update,
    };
    (action, swap(at_boot(state.before), at_boot(state.after)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str, mode: u32) -> Option<FileState> {
        Some(FileState::Regular { content: text.into(), permissions: Permissions::of("munge", mode) })
    }

    #[test]
    fn a_secret_shows_its_mode_but_not_its_content() {
        let diff = file_diff(&Sides { before: file("old key", 0o644), after: file("new key", 0o400) }, true);
        assert_eq!(
            diff,
            "-owner munge:munge, mode 0644\n+owner munge:munge, mode 0400\n(the content is secret)\n"
        );
    }

    #[test]
    fn passwords_in_a_foreign_file_are_hidden() {
        let diff = text_diff(b"A=1\nAccountingStoragePass=hunter2\n#jobcomppass = x\n", b"A=1\n");
        assert_eq!(diff, "@@ -1,3 +1 @@\n A=1\n-AccountingStoragePass=(hidden)\n-#jobcomppass=(hidden)\n");
    }
}
