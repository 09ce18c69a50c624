//! A check's evidence in a folder, to be judged again elsewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use checks::{Report, cluster::Evidence};
use model::{stored, without_secrets};
use serde_json::Value;

use crate::Error;

const VERSION: u32 = 1;
const EVIDENCE: &str = "evidence.json";
const REPORT: &str = "report.json";
const MOST_BYTES: u64 = 4 << 30;

/// A folder that a bundle may be written to.
pub struct Bundle(PathBuf);

impl Bundle {
    /// Comes before the check, so that a wrong path costs no time. An earlier bundle is replaced.
    pub fn prepare(folder: &Path) -> Result<Self, Error> {
        let refuse = |why: String| {
            Error::Usage(format!(
                "cannot put a bundle in {}: {why}\n  next: name a new or empty folder",
                folder.display()
            ))
        };
        fs::create_dir_all(folder).map_err(|error| refuse(error.to_string()))?;
        if [EVIDENCE, REPORT].iter().any(|name| folder.join(name).exists()) && read_bundle(folder).is_err() {
            return Err(refuse(format!("its {EVIDENCE} or {REPORT} is not of a bundle")));
        }
        Ok(Self(folder.to_owned()))
    }

    pub fn write(&self, evidence: &Evidence, report: &Report) -> Result<(), Error> {
        let mut evidence = evidence.clone();
        // What a user's job printed is theirs, and a site's script may hold a password.
        evidence.job.iter_mut().for_each(|job| job.error_file = None);
        let scripts = evidence.nodes.iter_mut().flat_map(|record| &mut record.expected.scripts);
        scripts.for_each(|script| script.text.clear());
        let report = if evidence.job.is_some() { &checks::cluster::judge(&evidence) } else { report };
        for (name, value) in
            [(EVIDENCE, serde_json::to_value(&evidence)), (REPORT, serde_json::to_value(report))]
        {
            let path = self.0.join(name);
            let text = value.and_then(|value| stored::encode_readably(VERSION, &scrubbed(value)));
            text.map_err(std::io::Error::from)
                .and_then(|text| fs::write(&path, text))
                .map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
        }
        Ok(())
    }
}

fn scrubbed(value: Value) -> Value {
    match value {
        Value::String(text) => without_secrets(&text).into(),
        Value::Array(items) => items.into_iter().map(scrubbed).collect(),
        Value::Object(fields) => {
            Value::Object(fields.into_iter().map(|(key, value)| (key, scrubbed(value))).collect())
        }
        other => other,
    }
}

/// From the folder, or from its evidence file.
pub fn read_bundle(place: &Path) -> Result<Evidence, Error> {
    let path = if place.is_dir() { place.join(EVIDENCE) } else { place.to_owned() };
    let refuse = |why: String| Error::Usage(format!("the bundle {} {why}", path.display()));
    let next = "\n  next: name a folder that `beowright check --bundle` has written";
    let unread = |error: std::io::Error| refuse(format!("cannot be read: {error}{next}"));
    let found = fs::metadata(&path).map_err(unread)?;
    if !found.is_file() || found.len() > MOST_BYTES {
        return Err(refuse(format!("is no plain file of at most 4 GiB{next}")));
    }
    let bytes = fs::read(&path).map_err(unread)?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let evidence: Evidence = stored::decode(VERSION, json).map_err(|error| refuse(error.to_string()))?;
    if evidence.nodes.is_empty() {
        return Err(refuse(format!("holds no evidence{next}")));
    }
    Ok(evidence)
}
