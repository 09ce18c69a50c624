//! Receives content piece by piece. It gets its name only once its hash is right, and a run that was cut off goes on
//! where it was.

use std::{
    collections::HashSet,
    fs::{self, File, OpenOptions},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
    time::Duration,
};

use protocol::content::{Blob, PIECE_BYTES, Piece};

use super::need_room;
use crate::{
    error::{At, Error, Result},
    files,
};

/// Then no run is waiting to use it any more.
const STALE: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Incoming(PathBuf);

impl Incoming {
    pub fn of_node() -> Self {
        Self(Blob::default().path())
    }

    fn whole(&self, blob: &Blob) -> PathBuf {
        self.0.join(&blob.sha256)
    }

    fn part(&self, blob: &Blob) -> PathBuf {
        self.whole(blob).with_extension("part")
    }

    /// How many bytes of each are here. A part counts in whole pieces, and never with its last one.
    pub fn expect(&self, blobs: &[Blob]) -> Result<Vec<u64>> {
        self.clear_all_but(blobs)?;
        let held = |blob: &Blob| {
            if blob.size == 0 {
                files::keep_record(&self.whole(blob), b"")?;
            }
            if self.whole(blob).exists() {
                return Ok(blob.size);
            }
            let length = self.part(blob).metadata().map_or(0, |found| found.len()).min(blob.size - 1);
            Ok(length - length % PIECE_BYTES as u64)
        };
        let held: Vec<_> = blobs.iter().map(held).collect::<Result<_>>()?;
        need_room(&self.0, blobs.iter().zip(&held).map(|(blob, held)| blob.size - held).sum())?;
        Ok(held)
    }

    fn clear_all_but(&self, blobs: &[Blob]) -> Result<()> {
        let awaited: HashSet<_> = blobs.iter().flat_map(|blob| [self.whole(blob), self.part(blob)]).collect();
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let (path, age) = (entry.path(), entry.metadata().ok().and_then(|found| found.modified().ok()));
            let is_stale = age.and_then(|time| time.elapsed().ok()).is_none_or(|age| age > STALE);
            if !awaited.contains(&path) && (is_stale || path.extension().is_some()) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    pub fn receive(&self, Piece { blob, offset, bytes, .. }: &Piece) -> Result<()> {
        let (part, end) = (self.part(blob), offset + bytes.len() as u64);
        files::make_parents(&part, 0o700)?;
        let mut options = OpenOptions::new();
        let file =
            options.write(true).create(true).truncate(false).mode(0o600).open(&part).at("write", &part)?;
        let written = file.write_all_at(bytes, *offset).and_then(|()| file.set_len(end));
        // What cannot be finished would only keep the disk full.
        written.inspect_err(|_| drop(fs::remove_file(&part))).at("write", &part)?;
        if end < blob.size {
            return Ok(());
        }
        if File::open(&part).and_then(|file| Blob::of_copy(file, io::sink())).at("read", &part)? != *blob {
            files::remove(&part)?;
            return Err(Error::refused("a file has changed while it was sent", "try again"));
        }
        file.sync_all().and_then(|()| fs::rename(&part, self.whole(blob))).at("write", &part)
    }

    pub fn discard(&self, blobs: &[Blob]) -> Result<()> {
        blobs.iter().try_for_each(|blob| files::remove(&self.whole(blob)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(blob: &Blob, offset: usize, bytes: &[u8]) -> Piece {
        Piece { blob: blob.clone(), offset: offset as u64, length: bytes.len(), bytes: bytes.to_vec().into() }
    }

    #[test]
    fn a_transfer_that_was_cut_goes_on_at_its_last_whole_piece() {
        let folder = tempfile::tempdir().unwrap();
        let (incoming, content) = (Incoming(folder.path().join("in")), vec![7; PIECE_BYTES + 10]);
        let blobs = [Blob::of(&content), Blob::of(b"")];
        assert_eq!(incoming.expect(&blobs).unwrap(), [0, 0]);
        incoming.receive(&piece(&blobs[0], 0, &content[..PIECE_BYTES + 3])).unwrap();
        assert_eq!(incoming.expect(&blobs).unwrap(), [PIECE_BYTES as u64, 0]);
        incoming.receive(&piece(&blobs[0], PIECE_BYTES, &content[PIECE_BYTES..])).unwrap();
        assert_eq!(incoming.expect(&blobs).unwrap(), [content.len() as u64, 0]);
        assert_eq!(blobs.each_ref().map(|blob| fs::read(incoming.whole(blob)).unwrap()), [content, vec![]]);
        incoming.discard(&blobs).unwrap();
        assert_eq!(fs::read_dir(&incoming.0).unwrap().count(), 0);
    }

    #[test]
    fn other_content_never_gets_the_name() {
        let folder = tempfile::tempdir().unwrap();
        let (incoming, blob) = (Incoming(folder.path().into()), Blob::of(b"right"));
        assert!(incoming.receive(&piece(&blob, 0, b"wrong")).is_err());
        assert_eq!(fs::read_dir(&incoming.0).unwrap().count(), 0);
    }

    #[test]
    fn what_has_no_room_is_refused_beforehand() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = Incoming(folder.path().into()).expect(&[Blob { sha256: "a".into(), size: 1 << 60 }]);
        assert!(refusal.unwrap_err().to_string().contains("the disk would be full"));
    }
}
