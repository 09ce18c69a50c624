//! A copy as a file: a tar archive whose first member is the manifest, and then a line with the SHA-256 of all before
//! it. `tar` ignores that line, so the parts can be taken out by hand.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use protocol::{
    Bytes, Problem,
    backup::{Contents, Manifest, VERSION},
    stored::{self, Copied, Unreadable},
};
use sha2::{Digest, Sha256};

use super::hex;

const MANIFEST: &str = "backup.json";
pub(super) const QUEUE: &str = "queue.json.gz";
pub(super) const STATE: &str = "state.tar.gz";
pub(super) const DATABASE: &str = "database.sql.gz";
pub(super) const RECORDS: &str = "records.tar.gz";
pub(super) const SETTINGS: &str = "settings.tar.gz";
/// Among the records, and among the settings.
pub(super) const KEPT_KEY: &str = "cluster/munge.key";
pub(super) const LIVE_KEY: &str = "munge.key";

const SEAL_BYTES: u64 = "sha256 \n".len() as u64 + 64;
const LARGEST_MANIFEST: u64 = 1 << 20;
const LARGEST_RECORD: u64 = 256 << 20;
/// A larger copy is read to its end only when it arrives and when it is used.
const QUICKLY_READ: u64 = 32 << 20;

/// In UTC.
pub fn name_of(manifest: &Manifest) -> String {
    let time = jiff::Timestamp::from_millisecond(manifest.taken).unwrap_or_default();
    let kind = if manifest.base.is_some() { ".supplement" } else { "" };
    format!("{}-{:03}{kind}.tar", time.strftime("%Y%m%d-%H%M%S"), manifest.taken.rem_euclid(1000))
}

struct Sealing<W> {
    inner: W,
    hash: Sha256,
}

impl<W: Write> Write for Sealing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&written| self.hash.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

fn seal(hash: Sha256) -> String {
    format!("sha256 {}\n", hex(&hash.finalize()))
}

pub(super) fn header(size: u64, second: i64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(second.try_into().unwrap_or(0));
    header
}

pub(super) fn write(out: impl Write, manifest: &Manifest, parts: Vec<(&str, File)>) -> io::Result<()> {
    let mut archive = tar::Builder::new(Sealing { inner: out, hash: Sha256::new() });
    let json = stored::encode_readably(VERSION, manifest)?;
    archive.append_data(&mut header(json.len() as u64, manifest.second()), MANIFEST, json.as_bytes())?;
    for (name, mut file) in parts {
        file.rewind()?;
        archive.append_data(&mut header(file.metadata()?.len(), manifest.second()), name, file)?;
    }
    let Sealing { mut inner, hash } = archive.into_inner()?;
    inner.write_all(seal(hash).as_bytes())
}

fn damaged(why: impl std::fmt::Display) -> Problem {
    format!("is damaged: {why}").into()
}

fn open(path: &Path) -> Result<File, Problem> {
    let unreadable = |error: io::Error| Problem::from(format!("cannot be read: {error}"));
    // Opening a pipe would wait.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err("is not a plain file".into());
    }
    File::open(path).map_err(unreadable)
}

/// Each error continues a sentence that starts with the file's name.
pub fn manifest(path: &Path) -> Result<Manifest, Problem> {
    let (mut archive, mut json) = (tar::Archive::new(open(path)?), Vec::new());
    let first = archive.entries().ok().and_then(|mut entries| entries.next()?.ok());
    let first = first.filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
    let first = first.ok_or("is not a backup of Beowright's, or its start is damaged")?;
    first.take(LARGEST_MANIFEST).read_to_end(&mut json).map_err(damaged)?;
    let manifest: Manifest = stored::decode(VERSION, &json).map_err(|why| match why {
        Unreadable::Damaged(why) => damaged(why),
        other => Problem::from(&other),
    })?;
    if manifest.base.as_ref().is_some_and(|name| name.contains('/')) {
        return Err(damaged("it builds on a file in another folder"));
    }
    Ok(manifest)
}

/// Reads the file to its end.
pub fn verify(path: &Path) -> Result<Manifest, Problem> {
    let (manifest, mut file) = (manifest(path)?, open(path)?);
    let mut is_sealed = || {
        let (mut read, mut found) = (Sealing { inner: io::sink(), hash: Sha256::new() }, Vec::new());
        let body = file.metadata()?.len().saturating_sub(SEAL_BYTES);
        io::copy(&mut BufReader::with_capacity(1 << 20, (&file).take(body)), &mut read)?;
        file.read_to_end(&mut found)?;
        io::Result::Ok(found == seal(read.hash).as_bytes())
    };
    match is_sealed().map_err(damaged)? {
        true => Ok(manifest),
        false => Err(damaged("its checksum is wrong, so it was changed or cut short")),
    }
}

/// Looks for damage in a copy and in its base, as far as that is quick.
pub(super) fn glance(path: &Path) -> Result<(), Problem> {
    let is_large = |path: &Path| path.metadata().is_ok_and(|found| found.len() > QUICKLY_READ);
    Copy::read(path, |path| if is_large(path) { manifest(path) } else { verify(path) }).map(drop)
}

/// A whole copy, or a supplement with its base.
pub struct Copy {
    pub manifest: Manifest,
    /// The base comes first.
    pub files: Vec<PathBuf>,
}

impl Copy {
    /// A base lies beside its supplement. Each error is a whole sentence.
    pub fn open(path: &Path) -> Result<Self, Problem> {
        Self::read(path, verify)
    }

    fn read(path: &Path, read: impl Fn(&Path) -> Result<Manifest, Problem>) -> Result<Self, Problem> {
        let of_path = |why: String| format!("{} {why}", path.display());
        let manifest = read(path).map_err(|problem| problem.map_cause(of_path))?;
        let mut files = vec![path.to_owned()];
        if let Some(name) = &manifest.base {
            let base = path.with_file_name(name);
            let of_base = |why| of_path(format!("is a supplement to {name} in the same folder, which {why}"));
            let found = read(&base).map_err(|problem| problem.map_cause(of_base))?;
            if name_of(&found) != *name || found.base.is_some() || found.generation != manifest.generation {
                return Err(of_base("holds another copy".to_owned()).into());
            }
            files.insert(0, base);
        }
        Ok(Self { manifest, files })
    }

    /// From each file that has it, unpacked.
    pub(super) fn parts(&self, name: &str) -> io::Result<Vec<impl Read + Send + use<>>> {
        let mut parts = Vec::new();
        for path in &self.files {
            let mut archive = tar::Archive::new(File::open(path)?);
            for entry in archive.entries_with_seek()? {
                let entry = entry?;
                if *entry.path_bytes() == *name.as_bytes() {
                    let mut file = File::open(path)?;
                    file.seek(SeekFrom::Start(entry.raw_file_position()))?;
                    parts.push(GzDecoder::new(file.take(entry.size())));
                }
            }
        }
        Ok(parts)
    }

    /// From the newest file that has it.
    pub(super) fn part(&self, name: &str) -> io::Result<impl Read + Send + use<>> {
        self.parts(name)?.pop().ok_or_else(|| io::Error::other(format!("it has no {name}")))
    }

    fn member(&self, part: &str, name: &str) -> io::Result<Option<Bytes>> {
        for entry in tar::Archive::new(self.part(part)?).entries()? {
            let (entry, mut content) = (entry?, Vec::new());
            if *entry.path_bytes() == *name.as_bytes() {
                entry.take(LARGEST_RECORD).read_to_end(&mut content)?;
                return Ok(Some(content.into()));
            }
        }
        Ok(None)
    }

    pub fn contents(&self) -> Result<Contents, Problem> {
        let read = || {
            self.part(STATE)?;
            io::Result::Ok(Contents {
                manifest: self.manifest.clone(),
                queue: serde_json::from_reader(BufReader::new(self.part(QUEUE)?.take(LARGEST_RECORD)))?,
                ledger: self.member(RECORDS, Copied::Ledger.name())?,
                munge_key: self.member(RECORDS, KEPT_KEY)?.or(self.member(SETTINGS, LIVE_KEY)?),
            })
        };
        let path = self.files.last().cloned().unwrap_or_default();
        read().map_err(|error| damaged(error).map_cause(|why| format!("{} {why}", path.display())))
    }
}
