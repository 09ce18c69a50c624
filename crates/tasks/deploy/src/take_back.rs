//! Finds a cluster file that is older than a colleague's run, and would take that run back.
//!
//! Nothing says which version a copy was made from, so each run is held against the file, newest first. The file
//! knows a run if it keeps more of that run's changes than it reverses. The runs after that one are missing from it.

use std::collections::{BTreeSet, HashMap, HashSet};

use connection::{
    Connection, Error, Run,
    ledger::{Applied, Ledger, Record},
};
use plan::Refusal;
use spec::{Said, Setting, Settings};

use crate::Task;

/// Each costs a question to the controller.
const MAX_RUNS: usize = 200;
const SHOWN: usize = 12;

pub fn refusal(connection: &Connection, task: &Task, ledger: &Ledger) -> Result<Option<Refusal>, Error> {
    let admin = &connection.access.admin;
    let recent = &ledger.runs[ledger.runs.len().saturating_sub(MAX_RUNS)..];
    let first_of_others = recent.iter().position(|run| run.by != *admin).filter(|_| !task.consent.take_back);
    let Some((applied, first)) = ledger.applied.as_ref().zip(first_of_others) else { return Ok(None) };
    let settings = |applied: &Applied| Settings::of(&applied.file).with_files(&applied.named_files);
    let next = Settings::of(task.text).with_files(&task.cluster.named_files.digests());
    let mut search = Search::new(settings(applied), next);
    if search.present == search.next {
        return Ok(None);
    }
    for run in recent[first..].iter().rev() {
        let before = Record::load(connection, &run.id)?.before.as_ref().map(settings);
        // The run that built the cluster changed no earlier file.
        if before.is_none_or(|before| search.knows(run, before)) {
            break;
        }
    }
    Ok(search.refusal(admin))
}

struct Search<'a> {
    present: Settings,
    next: Settings,
    /// What the run that is looked at next left behind.
    after: Settings,
    /// The newest run that changed each setting.
    changed_by: HashMap<Setting, &'a Run>,
    reversed: BTreeSet<Setting>,
}

impl<'a> Search<'a> {
    fn new(present: Settings, next: Settings) -> Self {
        Self { after: present.clone(), present, next, changed_by: HashMap::new(), reversed: BTreeSet::new() }
    }

    /// Takes the next older run.
    fn knows(&mut self, run: &'a Run, before: Settings) -> bool {
        let (mut kept, mut reversed) = (0, Vec::new());
        for setting in differences(&before, &self.after) {
            let [old, new, next, present] =
                [&before, &self.after, &self.next, &self.present].map(|settings| settings.0.get(&setting));
            kept += usize::from(next == new && new == present);
            reversed.extend((next == old && next != present).then(|| setting.clone()));
            self.changed_by.entry(setting).or_insert(run);
        }
        self.after = before;
        let is_known = kept > reversed.len();
        self.reversed.extend(reversed.into_iter().filter(|_| !is_known));
        is_known
    }

    fn refusal(&self, admin: &str) -> Option<Refusal> {
        let changes = self.reversed.iter().map(|setting| (setting, self.changed_by[setting]));
        let changes: Vec<_> = changes.filter(|(_, run)| run.by != admin).collect();
        let mut seen = HashSet::new();
        let mut runs: Vec<_> =
            changes.iter().map(|(_, run)| *run).filter(|run| seen.insert(&run.id)).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.started));
        let who = runs.first()?;
        let others = if runs.iter().any(|run| run.by != who.by) { " and others" } else { "" };
        let mut lines = Vec::new();
        for run in &runs {
            let message = run.note.message.as_ref().map(|text| format!(" {text:?}")).unwrap_or_default();
            lines.push(format!("  run {} by {}{message}:", run.id, run.by));
            let own = changes.iter().filter(|(_, by)| by.id == run.id);
            lines.extend(own.map(|(setting, _)| format!("    {}", self.describe(setting))));
        }
        if lines.len() > SHOWN + 1 {
            let hidden = lines.drain(SHOWN..).count();
            lines.push(format!("  and {hidden} more lines"));
        }
        Some(Refusal::new(
            format!("this file would take back what {}{others} applied\n{}", who.by, lines.join("\n")),
            "bring your copy up to date: `beowright history --last-file` prints what was applied last. To take that back on purpose, add --take-back",
        ))
    }

    fn describe(&self, setting: &Setting) -> String {
        match (self.present.0.get(setting), self.next.0.get(setting)) {
            (_, None) => format!("{setting} would be removed"),
            (None, Some(Said::Value(next))) => format!("{setting} = {next} would come back"),
            (None, Some(_)) => format!("{setting} would come back"),
            (Some(Said::Value(present)), Some(Said::Value(next))) => {
                format!("{setting} would go back from {present} to {next}")
            }
            (Some(_), Some(_)) => format!("{setting} would go back to what it was"),
        }
    }
}

/// An entry that comes or goes is one change, whatever it holds.
fn differences(before: &Settings, after: &Settings) -> Vec<Setting> {
    let all: BTreeSet<_> = before.0.keys().chain(after.0.keys()).collect();
    let differs = |setting: &&Setting| match (before.0.get(setting), after.0.get(setting)) {
        (Some(old), Some(new)) => old != new,
        _ => !setting.is_personal_file(),
    };
    let mut changed: Vec<_> = all.into_iter().filter(differs).cloned().collect();
    changed.dedup_by(|setting, entry| setting.is_under(entry));
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The runs, oldest first and after the first file, are each by someone, with the file that it left.
    fn refused(first: &str, runs: &[(&str, &str)], next: &str) -> Option<String> {
        let files: Vec<_> = [first].into_iter().chain(runs.iter().map(|(_, file)| *file)).collect();
        let runs: Vec<_> = (runs.iter().enumerate())
            .map(|(index, (by, _))| Run {
                id: index.to_string(),
                started: index as i64,
                ..Run::begin(&[], by, None)
            })
            .collect();
        let mut search = Search::new(Settings::of(files[runs.len()]), Settings::of(next));
        let _ = (0..runs.len()).rev().any(|index| search.knows(&runs[index], Settings::of(files[index])));
        search.refusal("me").map(|refusal| refusal.cause)
    }

    const ONE: &str = "[users.alice]\nuid = 1\n";
    const TWO: &str = "[users.alice]\nuid = 1\n[users.eve]\nuid = 2\nssh_keys = ['k']\n";

    #[test]
    fn a_stale_copy_is_refused_with_or_without_an_edit() {
        let told =
            "this file would take back what bob applied\n  run 0 by bob:\n    users.eve would come back";
        assert_eq!(refused(TWO, &[("bob", ONE)], TWO).unwrap(), told);
        assert_eq!(refused(TWO, &[("bob", ONE)], &format!("{TWO}[users.dan]")).unwrap(), told);
        assert!(
            refused("", &[("bob", ONE)], "[users.dan]").unwrap().ends_with("users.alice would be removed")
        );
    }

    #[test]
    fn an_edit_of_the_newest_file_passes() {
        assert_eq!(refused(TWO, &[("bob", ONE)], &format!("{ONE}[users.dan]")), None);
        assert_eq!(refused("name = 'a'", &[("bob", "name = 'b'")], "name = 'c'"), None);
        // Bob added her long ago, and the file has what he did since.
        let runs = [("bob", TWO), ("bob", &*format!("name = 'b'\n{TWO}"))];
        assert_eq!(refused(ONE, &runs, &format!("name = 'b'\n{ONE}")), None);
    }

    #[test]
    fn ones_own_runs_can_be_taken_back_but_none_between_them() {
        let (named, both) = (format!("name = 'b'\n{ONE}"), format!("name = 'b'\n{TWO}"));
        assert_eq!(refused(ONE, &[("bob", &named), ("me", &both)], &named), None);
        assert_eq!(refused(ONE, &[("me", TWO), ("bob", &both)], &named), None);
        assert!(
            refused(ONE, &[("bob", &named), ("me", &both)], ONE).unwrap().ends_with("name would be removed")
        );
    }

    #[test]
    fn a_value_that_changed_twice_is_laid_to_who_changed_it_last() {
        let told =
            refused("name = 'a'", &[("bob", "name = 'b'"), ("cy", "name = 'c'")], "name = 'a'").unwrap();
        assert!(told.ends_with("run 1 by cy:\n    name would go back from \"c\" to \"a\""), "{told}");
        assert_eq!(refused("name = 'a'", &[("bob", "name = 'b'"), ("me", "name = 'c'")], "name = 'a'"), None);
    }

    #[test]
    fn a_revoked_key_is_found_in_a_list_that_was_edited() {
        let keys = |list: &str| format!("[users.alice]\nssh_keys = [{list}]");
        let told = refused(&keys("'a', 'stolen'"), &[("bob", &keys("'a'"))], &keys("'a', 'stolen', 'new'"));
        assert!(told.unwrap().ends_with("users.alice.ssh_keys.stolen would come back"));
    }

    #[test]
    fn layout_and_the_way_in_do_not_count() {
        let (mine, bobs) =
            ("ssh.user = 'me'\nusers = { alice.uid = 0x1 }", &*format!("[ssh]\nuser = 'bob'\n{ONE}"));
        assert_eq!(Settings::of(mine), Settings::of(bobs));
    }

    #[test]
    fn a_stale_source_is_found_under_the_same_cluster_file() {
        let with =
            |path: &str, digest: &str| Settings::of(ONE).with_files(&[(path.into(), digest.into())].into());
        let run = Run::begin(&[], "bob", None);
        let told = |mine: Settings, bobs: Settings| {
            let mut search = Search::new(bobs, mine.clone());
            search.knows(&run, mine);
            search.refusal("me").map(|refusal| refusal.cause)
        };
        let stale = told(with("site/motd", "1"), with("site/motd", "2")).unwrap();
        assert!(stale.ends_with("the file site/motd would go back to what it was"), "{stale}");
        assert_eq!(told(with("/home/me/key", "1"), with("/home/bob/key", "1")), None);
    }

    #[test]
    fn a_files_text_is_not_shown() {
        let file = |text: &str| format!("[files.'/etc/key']\ntext = '{text}'");
        let told = refused(&file("old-word"), &[("bob", &file("new-word"))], &file("old-word")).unwrap();
        assert!(told.ends_with("files.\"/etc/key\".text would go back to what it was"), "{told}");
    }
}
