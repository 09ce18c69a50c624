//! A check's evidence in a folder, to be judged again elsewhere.

use std::{
    fs,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use checks::{Report, cluster::Evidence};
use connection::Error;
use protocol::{
    Problem,
    stored::{self, Unreadable},
};
use text::file;

use super::scrub::scrubbed;

const VERSION: u32 = 1;
const EVIDENCE: &str = "evidence.json";
const REPORT: &str = "report.json";
const MOST_BYTES: u64 = 4 << 30;
const TAR_MARK: Range<usize> = 257..262;

/// A folder that a bundle may be written to.
pub struct Bundle(PathBuf);

impl Bundle {
    /// Comes before the check, so that a wrong path costs no time. An earlier bundle is replaced.
    pub fn prepare(folder: &Path) -> Result<Self, Error> {
        let refuse = |why: String| {
            Error::Usage(Problem::new(
                format!("cannot put a bundle in {}: {why}", folder.display()),
                "name a new or empty folder",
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
            text.map_err(io::Error::from)
                .and_then(|text| fs::write(&path, text))
                .map_err(|error| Error::failed(format!("cannot write {}: {error}", path.display())))?;
        }
        Ok(())
    }
}

/// From the folder, from its evidence file, or from standard input for `-`.
pub fn read_bundle(place: &Path) -> Result<Evidence, Error> {
    let path = if place.is_dir() { evidence_in(place) } else { place.to_owned() };
    let refuse =
        |why: Problem| Error::usage(why.map_cause(|why| format!("the bundle {} {why}", path.display())));
    let next = "name a folder that `beowright check --bundle` has written";
    let json = read_json(&path).map_err(|why| match why {
        file::Unreadable::Failed(error) => refuse(Problem::new(format!("cannot be read: {error}"), next)),
        why => refuse(Problem::new(format!("cannot be read: {why}"), next)),
    })?;
    if json.get(TAR_MARK) == Some(b"ustar") || json.starts_with(b"PK\x03\x04") {
        return Err(refuse(Problem::new("is an archive", "unpack it, and name the folder")));
    }
    let evidence: Evidence = stored::decode(VERSION, &json).map_err(|error| match error {
        Unreadable::Damaged(why) => refuse(Problem::new(
            format!("is damaged: {why}"),
            "copy it again, or save a new one with `check --bundle`",
        )),
        other => refuse(Problem::from(&other)),
    })?;
    if evidence.nodes.is_empty() {
        return Err(refuse(Problem::new("holds no evidence", next)));
    }
    Ok(evidence)
}

fn evidence_in(folder: &Path) -> PathBuf {
    let (plain, packed) = (folder.join(EVIDENCE), folder.join(format!("{EVIDENCE}.gz")));
    if !plain.exists() && packed.exists() { packed } else { plain }
}

fn read_json(path: &Path) -> Result<Vec<u8>, file::Unreadable> {
    let mut source = file::stream(file::open(path, MOST_BYTES)?, MOST_BYTES)?;
    let mut json = Vec::new();
    source.by_ref().take(2).read_to_end(&mut json)?;
    // Such as /dev/zero, which would fill the memory.
    if json == [0, 0] {
        return Err(file::Unreadable::Failed(io::Error::other("it holds no text")));
    }
    source.read_to_end(&mut json)?;
    Ok(json)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const SAMPLE: &str = include_str!("../../../../decide/checks/tests/formats/bundle-1.json");

    fn read(name: &str, bytes: &[u8]) -> Result<Evidence, String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), bytes).unwrap();
        read_bundle(folder.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_bundle_opens_however_it_was_saved_or_sent() {
        let plain = read(EVIDENCE, SAMPLE.as_bytes()).unwrap();
        let marked = format!("\u{feff}{SAMPLE}");
        let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&utf16).unwrap();
        assert_eq!(read(EVIDENCE, marked.as_bytes()).unwrap(), plain);
        assert_eq!(read("evidence.json.gz", &gzip.finish().unwrap()).unwrap(), plain);
    }

    #[test]
    fn a_fault_is_placed_at_its_line() {
        let refusal =
            read(EVIDENCE, b"{\n\"version\": 1,\n\"taken\": \"noon\",\n\"nodes\": []\n}").unwrap_err();
        assert!(refusal.contains("\"noon\", expected i64 at line 3"), "{refusal}");
    }
}
