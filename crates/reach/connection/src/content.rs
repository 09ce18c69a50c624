//! Brings large files from the admin's machine to nodes, by hash and piece by piece.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::Mutex,
    thread,
};

use activity::Step;
use nodeset::NodeName;
use protocol::{
    Problem,
    content::{Blob, Discard, Expect, PIECE_BYTES, Piece, RecallHashes, RememberHashes, Stamp},
};
use spec::LargeFile;

use crate::{Connection, Error, Place};

fn unreadable(file: &LargeFile, error: &io::Error) -> Error {
    Error::usage(format!("cannot read {}: {error}", file.path().display()))
}

/// Gives each file its hash, which [`LargeFile::blob`] then has. The admin's machine stores nothing, so `memory` is a
/// node that remembers hashes by the files' stamps. Returns what it could be told for the next time.
pub fn identify(files: &[LargeFile], memory: Place) -> Result<RememberHashes, Error> {
    let unknown = || files.iter().filter(|file| file.blob().is_none());
    let stamped: Vec<_> = unknown().filter_map(|file| Some((file, file.stamp()?))).collect();
    if let Place::Node(fleet, node) = memory
        && !stamped.is_empty()
    {
        let recalled = fleet.call(node, RecallHashes(stamped.iter().map(|(_, stamp)| *stamp).collect()));
        for ((file, _), blob) in stamped.iter().zip(recalled.unwrap_or_default()) {
            blob.into_iter().for_each(|blob| file.identify(blob));
        }
    }
    let open: Vec<_> = unknown().collect();
    let workers = thread::available_parallelism().map_or(1, usize::from).min(open.len());
    let open = Mutex::new(open);
    let next = || open.lock().ok()?.pop();
    let work = || std::iter::from_fn(next).map(hash).collect::<Result<Vec<_>, _>>();
    let learnt = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        let ended = || Err(Error::failed("cannot hash the files"));
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|_| ended()))
            .collect::<Result<Vec<_>, _>>()
    })?;
    Ok(RememberHashes(learnt.into_iter().flatten().flatten().collect()))
}

/// Returns what may be remembered.
fn hash(file: &LargeFile) -> Result<Option<(Stamp, Blob)>, Error> {
    let _step = Step::begin(format_args!("hash {}", file.path().display()));
    let settled = file.stamp().filter(Stamp::is_settled);
    let read = || {
        let open = File::open(file.path())?;
        Ok((Blob::of_copy(&open, io::sink())?, Stamp::of(&open.metadata()?)))
    };
    let (blob, stamp) = read().map_err(|error| unreadable(file, &error))?;
    if file.stamp().is_some_and(|before| before != stamp) {
        let cause = format!("{} has changed while it was read", file.path().display());
        return Err(Error::Usage(Problem::new(cause, "try again once it is whole")));
    }
    file.identify(blob.clone());
    Ok(settled.map(|stamp| (stamp, blob)))
}

/// What was sent to each node. It lies there at [`Blob::path`] until [`Connection::discard`].
#[derive(Debug, Default)]
#[must_use = "the nodes keep the content until it is discarded"]
pub struct Delivery(BTreeMap<NodeName, Vec<Blob>>);

impl Connection<'_> {
    /// Sends each node the files that it lacks. A node that cannot take one drops out.
    pub fn deliver<'f>(
        &mut self,
        wanted: impl IntoIterator<Item = (NodeName, &'f LargeFile)>,
    ) -> Result<Delivery, Error> {
        let (mut sources, mut delivery) = (BTreeMap::new(), Delivery::default());
        for (node, file) in wanted {
            if file.blob().is_none() {
                hash(file)?;
            }
            sources.extend(file.blob().map(|blob| (blob, file)));
            delivery.0.entry(node).or_default().extend(file.blob().cloned());
        }
        for blobs in delivery.0.values_mut() {
            blobs.sort();
            blobs.dedup();
        }
        let mut lacking = HashMap::<_, Vec<_>>::new();
        let announced = delivery.0.iter().map(|(node, blobs)| (node.clone(), Expect(blobs.clone())));
        for (node, held) in self.ask_each(announced) {
            for (blob, held) in delivery.0[&node].iter().zip(held).filter(|(blob, held)| *held < blob.size) {
                lacking.entry(blob).or_default().push((node.clone(), held));
            }
        }
        if !lacking.is_empty() {
            let bytes = text::size::in_words(lacking.keys().map(|blob| blob.size).sum());
            self.progress(&format!("sending {}, {bytes}", text::words::counted(lacking.len(), "file")));
        }
        for (blob, file) in sources {
            if let Some(nodes) = lacking.get(blob) {
                self.send(file, blob, nodes).map_err(|error| {
                    Error::on(
                        &self.controller,
                        protocol::Subject::Run,
                        format!("cannot read {} on this machine: {error}", file.path().display()),
                    )
                })?;
            }
        }
        Ok(delivery)
    }

    /// Each node comes with how much it has. A piece is read once for all of them.
    fn send(&mut self, file: &LargeFile, blob: &Blob, nodes: &[(NodeName, u64)]) -> io::Result<()> {
        let open = File::open(file.path())?;
        let start = nodes.iter().map(|(_, held)| *held).min().unwrap_or(blob.size);
        for offset in (start..blob.size).step_by(PIECE_BYTES) {
            if !nodes.iter().any(|(node, _)| self.is_in(node)) {
                break;
            }
            let mut bytes = vec![0; (blob.size - offset).min(PIECE_BYTES as u64) as usize];
            open.read_exact_at(&mut bytes, offset)?;
            let piece = Piece { blob: blob.clone(), offset, length: bytes.len(), bytes: bytes.into() };
            let behind = nodes.iter().filter(|(_, held)| *held <= offset);
            self.ask_each(behind.map(|(node, _)| (node.clone(), piece.clone())));
        }
        Ok(())
    }

    /// A node that has dropped out keeps its content for the next try.
    pub fn discard(&mut self, delivery: Delivery) {
        self.ask_each(delivery.0.into_iter().map(|(node, blobs)| (node, Discard(blobs))));
    }
}
