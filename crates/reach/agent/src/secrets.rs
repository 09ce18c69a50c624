//! Finds and replaces the secrets in the node's journal, its claims and a trial's copy of them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use protocol::{
    Bytes,
    secrets::{SwapSecrets, is_stand_in},
    without_secrets,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::{At, Result, if_present},
    files,
};

/// Still a line that was cut short, but with nothing in it.
const TORN: &[u8] = b"{";

/// `tops` are the folder of the records, and that of their copies.
pub fn swap(tops: &[&Path], call: &SwapSecrets) -> Result<Vec<Bytes>> {
    let mut search = Search { pairs: &call.pairs, found: Vec::new(), drafts: Vec::new() };
    let withdraws = call.pairs.iter().any(|(_, new)| is_stand_in(new));
    for path in records(tops)? {
        if path.to_string_lossy().ends_with('~') {
            search.drafts.push(path);
            continue;
        }
        let old = fs::read(&path).at("read", &path)?;
        let lines = old.split(|&byte| byte == b'\n').map(|line| search.line(line, withdraws));
        let new = lines.collect::<Vec<_>>().join(&b'\n');
        if new != old {
            files::replace(&path, &new, None)?;
        }
    }
    search.drafts.iter().filter(|_| withdraws).try_for_each(|draft| files::remove(draft))?;
    Ok(search.found)
}

fn records(tops: &[&Path]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in tops.iter().flat_map(|top| [top.join("journal"), top.join("trial")]) {
        for entry in if_present(fs::read_dir(&folder)).at("read", &folder)?.into_iter().flatten() {
            paths.push(entry.at("read", &folder)?.path());
        }
    }
    paths.retain(|path| {
        path.is_file() && path.file_name().is_some_and(|name| name.to_string_lossy().contains(".json"))
    });
    Ok(paths)
}

struct Search<'a> {
    pairs: &'a [(Bytes, Bytes)],
    found: Vec<Bytes>,
    /// Where a run that was killed may have left a copy.
    drafts: Vec<PathBuf>,
}

impl Search<'_> {
    /// Works on the JSON and not on its types, so that it finds a step in whatever record holds it.
    fn line(&mut self, line: &[u8], withdraws: bool) -> Vec<u8> {
        let Ok(mut record) = serde_json::from_slice::<Value>(line) else {
            return if withdraws && !line.is_empty() { TORN } else { line }.to_vec();
        };
        if self.walk(&mut record) { record.to_string().into_bytes() } else { line.to_vec() }
    }

    /// Returns whether it changed anything.
    fn walk(&mut self, value: &mut Value) -> bool {
        let kind = if value.get("OwnFile").is_some() { "OwnFile" } else { "File" };
        if let Some(edit) = value.get_mut(kind).filter(|edit| edit.get("file").is_some()) {
            return self.file(edit);
        }
        match value {
            Value::Object(fields) => fields.values_mut().fold(false, |any, inner| self.walk(inner) | any),
            Value::Array(items) => items.iter_mut().fold(false, |any, inner| self.walk(inner) | any),
            _ => false,
        }
    }

    fn file(&mut self, edit: &mut Value) -> bool {
        let (is_secret, mut changed) = (edit["secret"] == true, false);
        if let Some(path) = edit["path"].as_str().filter(|_| is_secret) {
            self.drafts.push(files::draft_of(path.as_ref()));
        }
        for side in ["before", "after"] {
            let Some(slot) = edit.pointer_mut(&format!("/file/{side}/Regular/content")) else { continue };
            let Ok(mut content) = Bytes::deserialize(&*slot) else { continue };
            if let Some((_, new)) = self.pairs.iter().find(|(old, _)| *old == content) {
                (*slot, content, changed) = (serde_json::json!(new), new.clone(), true);
            }
            let counts = is_secret || is_stand_in(&content) || holds_password(&content.text());
            if counts && !content.is_empty() && !self.found.contains(&content) {
                self.found.push(content);
            }
        }
        changed
    }
}

/// Such as `AccountingStoragePass=` in a `slurm.conf`.
fn holds_password(text: &str) -> bool {
    without_secrets(text) != text
}

#[cfg(test)]
mod tests {
    use protocol::{FileState, Permissions, secrets::stand_in};

    use super::*;
    use crate::{
        journal::{ClaimChange, Entry, Journal},
        resources::{Claims, Sides, Step},
    };

    fn step(path: &Path, secret: bool, sides: [&[u8]; 2]) -> Step {
        let [before, after] = sides.map(|content| {
            Some(FileState::Regular {
                content: content.to_vec().into(),
                permissions: Permissions::of("a", 0o400),
            })
        });
        let edit =
            serde_json::json!({"File": {"path": path, "secret": secret, "file": Sides { before, after }}});
        let edit = serde_json::from_value(edit).unwrap();
        Step {
            id: protocol::ResourceId::File(path.display().to_string()),
            edit,
            restarts: vec![],
            new_folders: vec![],
            topic: None,
        }
    }

    #[test]
    fn no_record_keeps_a_secret_and_all_can_be_given_back() {
        let folder = tempfile::tempdir().unwrap();
        let (state, journal) = (folder.path(), Journal::at(folder.path().into()));
        let key = step(&state.join("key"), true, [b"\xff\xfe binary", b"the-live-key"]);
        let conf = step(&state.join("conf"), false, [b"StoragePass=hunter2\n", b"Harmless=1\n"]);
        let entries = [
            Entry { step: key.clone(), claim: ClaimChange::Taken },
            Entry { step: conf, claim: ClaimChange::GivenBack(key.clone().into()) },
        ];
        entries.iter().for_each(|entry| journal.append("a", entry).unwrap());
        let claims = Claims { steps: [(key.id.clone(), key)].into(), ..Claims::default() };
        journal.save_claims(&claims).unwrap();
        fs::create_dir(state.join("trial")).unwrap();
        for copy in ["trial/claims.json", "journal/.claims.json.beowright~", ".key.beowright~"] {
            fs::copy(state.join("journal/claims.json"), state.join(copy)).unwrap();
        }
        fs::write(state.join("journal/cut.jsonl"), "{\"content\":\"the-live-key").unwrap();

        let found = swap(&[state], &SwapSecrets::default()).unwrap();
        let pairs: Vec<_> = found.into_iter().zip((0..).map(stand_in)).collect();
        assert_eq!(pairs.len(), 3);
        assert!(
            swap(&[state], &SwapSecrets { pairs: pairs.clone() })
                .unwrap()
                .iter()
                .all(|left| is_stand_in(left))
        );
        let grep =
            std::process::Command::new("grep").args(["-rlE", "live-key|hunter2|base64"]).arg(state).output();
        assert_eq!(String::from_utf8(grep.unwrap().stdout).unwrap(), "");

        swap(&[state], &SwapSecrets { pairs: pairs.into_iter().map(|(old, new)| (new, old)).collect() })
            .unwrap();
        assert_eq!((journal.entries("a").unwrap(), journal.claims().unwrap()), (entries.into(), claims));
    }
}
