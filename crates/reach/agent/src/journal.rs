//! What a node remembers: each run's steps, what we have claimed, and which units await a restart.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use protocol::{
    STATE_DIR,
    stored::{COPIES_DIR, Copied, PENDING_DIR},
};
use serde::{Deserialize, Serialize};

use crate::{
    error::{At, Result, if_present},
    files,
    pending::Pending,
    record::{decode, encode},
    resources::{Claims, Step},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub step: Step,
    pub claim: ClaimChange,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ClaimChange {
    Unchanged,
    Taken,
    GivenBack(Box<Step>),
}

pub struct Journal {
    folder: PathBuf,
}

impl Journal {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    fn run_file(&self, run: &str) -> PathBuf {
        self.folder.join("journal").join(format!("{run}.jsonl"))
    }

    /// Returns once the entry is on disk.
    pub fn append(&self, run: &str, entry: &Entry) -> Result<()> {
        self.append_all(run, std::slice::from_ref(entry))
    }

    pub fn append_all(&self, run: &str, entries: &[Entry]) -> Result<()> {
        let path = self.run_file(run);
        files::make_parents(&path, 0o700)?;
        // The first line break closes an entry that a crash or a full disk cut short.
        let mut lines = Vec::new();
        for entry in entries {
            lines.extend([b"\n".as_slice(), &encode(entry, &path)?, b"\n"].concat());
        }
        let mut file =
            OpenOptions::new().append(true).create(true).mode(0o600).open(&path).at("write", &path)?;
        file.write_all(&lines).and_then(|()| file.sync_all()).at("write", &path)?;
        files::sync_parent(&path)
    }

    /// An entry that was cut short is passed over: its step was never made.
    pub fn entries(&self, run: &str) -> Result<Vec<Entry>> {
        let path = self.run_file(run);
        let text = if_present(fs::read(&path)).at("read", &path)?.unwrap_or_default();
        let whole = |line: &&[u8]| {
            !serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err_and(|error| error.is_eof())
        };
        text.split(|&byte| byte == b'\n').filter(whole).map(|line| decode(line, &path)).collect()
    }

    pub fn has(&self, run: &str) -> bool {
        self.run_file(run).exists()
    }

    pub fn content_folder(&self) -> PathBuf {
        self.folder.join("content")
    }

    pub fn discard(&self, run: &str) -> Result<()> {
        files::remove(&self.run_file(run))
    }

    fn claims_file(&self) -> PathBuf {
        self.folder.join(Copied::Claims.name())
    }

    /// Only the node's own journal has one.
    fn claims_copy(&self) -> Option<PathBuf> {
        Some(Path::new(COPIES_DIR).join(self.claims_file().strip_prefix(STATE_DIR).ok()?))
    }

    /// The copy holds no secrets.
    pub fn copy_claims(&self, claims: &Claims) -> Result<()> {
        let Some(path) = self.claims_copy() else { return Ok(()) };
        let mut copy = claims.clone();
        copy.steps.values_mut().for_each(|step| step.edit.kind_mut().forget_secrets());
        files::keep_record(&path, &encode(&copy, &path)?)
    }

    pub fn claims(&self) -> Result<Claims> {
        for path in [self.claims_file()].into_iter().chain(self.claims_copy()) {
            if let Some(json) = if_present(fs::read(&path)).at("read", &path)? {
                return decode(&json, &path);
            }
        }
        Ok(Claims::default())
    }

    pub fn save_claims(&self, claims: &Claims) -> Result<()> {
        let path = self.claims_file();
        files::make_parents(&path, 0o700)?;
        files::replace(&path, &encode(claims, &path)?, None)
    }

    pub fn pending(&self) -> Result<Pending> {
        Pending::read(self.folder.join(PENDING_DIR))
    }
}

#[cfg(test)]
mod tests {
    use protocol::ResourceId;
    use serde::de::DeserializeOwned;

    use super::*;

    fn entry() -> Entry {
        let edit = serde_json::from_str(r#"{"Hostname": {"before": "debian", "after": "aura"}}"#).unwrap();
        let step =
            Step { id: ResourceId::Hostname, edit, restarts: vec![], new_folders: vec![], topic: None };
        Entry { step, claim: ClaimChange::Taken }
    }

    #[test]
    fn an_entry_cut_at_any_byte_loses_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::at(folder.path().into());
        journal.append("a", &entry()).unwrap();
        let whole = fs::read(journal.run_file("a")).unwrap();
        for cut in 0..whole.len() - 1 {
            fs::write(journal.run_file("a"), [&whole, &whole[..cut], &whole].concat()).unwrap();
            assert_eq!(journal.entries("a").unwrap(), [entry(), entry()], "cut at {cut}");
        }
    }

    /// Whole, since writing it again gives the same document.
    fn assert_opens_whole<T: Serialize + DeserializeOwned>(json: &str) {
        let path = Path::new("sample");
        let again = encode(&decode::<T>(json.as_bytes(), path).unwrap(), path).unwrap();
        let value = |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).unwrap();
        assert_eq!(value(&again), value(json.as_bytes()));
    }

    #[test]
    fn version_1_opens_whole() {
        include_str!("../tests/formats/journal-1.jsonl").lines().for_each(assert_opens_whole::<Entry>);
        include_str!("../tests/formats/journal-own-1.jsonl").lines().for_each(assert_opens_whole::<Entry>);
        assert_opens_whole::<Claims>(include_str!("../tests/formats/claims-1.json"));
        assert_opens_whole::<Entry>(include_str!("../tests/formats/journal-port-mode-1.json"));
        assert_opens_whole::<Entry>(include_str!("../tests/formats/journal-ofed-1.json"));
        assert_opens_whole::<protocol::hca::Burn>(include_str!("../tests/formats/burn-1.json"));
    }

    #[test]
    fn a_newer_format_is_refused_by_its_number() {
        let error = decode::<Claims>(br#"{"version": 2, "else": []}"#, Path::new("claims.json")).unwrap_err();
        assert!(error.to_string().contains("claims.json has format 2"), "{error}");
    }
}
