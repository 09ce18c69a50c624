//! The standard input of `run`, of which every node gets all.
//!
//! It is read only as fast as some node takes it, and no run waits for its end. So a pipe that never closes holds up
//! nothing. What was read lies in a nameless file, for the nodes whose turn comes later.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
    sync::mpsc,
    thread,
};

use nix::{
    fcntl::{FcntlArg, SpliceFFlags, fcntl, tee},
    poll::{PollFd, PollFlags, PollTimeout, poll},
};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::watch,
};

const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone)]
enum Extent {
    SoFar(u64),
    Whole(u64),
    Broken(String),
}

pub struct Input {
    file: File,
    start: u64,
    extent: watch::Receiver<Extent>,
    /// Tells the reader which offset a node waits for.
    demand: mpsc::Sender<u64>,
}

impl Input {
    /// A plain file keeps its offset, so a shell loop that reads its lines goes on with the next.
    pub fn of(mut source: File) -> io::Result<Self> {
        let (found, (demand, demands)) = (source.metadata()?, mpsc::channel());
        // The kernel's own files claim to be empty.
        if found.is_file() && found.len() > 0 {
            let (start, (_, extent)) =
                (source.stream_position()?, watch::channel(Extent::Whole(found.len())));
            return Ok(Self { file: source, start, extent, demand });
        }
        let (file, (tell, extent)) = (tempfile::tempfile()?, watch::channel(Extent::SoFar(0)));
        let spool = file.try_clone()?;
        thread::spawn(move || {
            let end = spool_on_demand(source, spool, &demands, &tell);
            tell.send_replace(end.map_or_else(|error| Extent::Broken(error.to_string()), Extent::Whole));
        });
        Ok(Self { file, start: 0, extent, demand })
    }

    /// Returns when all is written, or when `to` takes no more. The error says why the input cannot be read.
    pub(crate) async fn feed(&self, to: &mut (impl AsyncWrite + Unpin)) -> Result<(), String> {
        let (mut offset, mut extent) = (self.start, self.extent.clone());
        loop {
            let known = extent.borrow_and_update().clone();
            let length = match known {
                Extent::Broken(why) => return Err(why),
                Extent::Whole(length) if offset >= length => return Ok(()),
                Extent::SoFar(length) if offset >= length => {
                    let _ = self.demand.send(offset);
                    extent.changed().await.map_err(|error| error.to_string())?;
                    continue;
                }
                Extent::Whole(length) | Extent::SoFar(length) => length,
            };
            let mut piece = vec![0; (length - offset).min(PIECE_BYTES as u64) as usize];
            self.file.read_exact_at(&mut piece, offset).map_err(|error| error.to_string())?;
            if to.write_all(&piece).await.is_err() {
                return Ok(());
            }
            offset += piece.len() as u64;
        }
    }
}

/// Returns the length.
fn spool_on_demand(
    mut source: File,
    mut spool: File,
    demands: &mpsc::Receiver<u64>,
    tell: &watch::Sender<Extent>,
) -> io::Result<u64> {
    let (mut length, mut piece) = (0, vec![0; PIECE_BYTES]);
    while let Ok(wanted) = demands.recv() {
        if let Some(copy) = (length == 0).then(|| copy_of_closed_pipe(&source)).flatten() {
            source = copy;
        }
        while wanted >= length {
            match source.read(&mut piece) {
                Ok(0) => return Ok(length),
                Ok(read) => {
                    spool.write_all(&piece[..read])?;
                    length += read as u64;
                    tell.send_replace(Extent::SoFar(length));
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // The program before us may have left the pipe so.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    thread::sleep(std::time::Duration::from_millis(10))
                }
                // nohup gives its program an input that is open only for writing.
                Err(error) if length == 0 && error.raw_os_error() == Some(nix::libc::EBADF) => return Ok(0),
                Err(error) => return Err(error),
            }
        }
    }
    Ok(length)
}

/// All that a pipe without writers still holds, which also stays in it. So a script or a loop that is read from that
/// pipe does not lose its next lines to `run`.
fn copy_of_closed_pipe(source: &File) -> Option<File> {
    let capacity = fcntl(source, FcntlArg::F_GETPIPE_SZ).ok()?;
    let mut asked = [PollFd::new(source.as_fd(), PollFlags::empty())];
    poll(&mut asked, PollTimeout::ZERO).ok()?;
    asked[0].revents()?.contains(PollFlags::POLLHUP).then_some(())?;
    let (reader, writer) = io::pipe().ok()?;
    fcntl(&writer, FcntlArg::F_SETPIPE_SZ(capacity)).ok()?;
    tee(source, &writer, usize::try_from(capacity).ok()?, SpliceFFlags::SPLICE_F_NONBLOCK).ok()?;
    Some(OwnedFd::from(reader).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fed(input: &Input) -> Vec<u8> {
        let (runtime, mut got) = (tokio::runtime::Builder::new_current_thread().build().unwrap(), Vec::new());
        runtime.block_on(input.feed(&mut got)).unwrap();
        got
    }

    #[test]
    fn each_node_gets_all_of_a_pipe() {
        let (reader, mut writer) = io::pipe().unwrap();
        let bytes: Vec<_> = (0..=255).cycle().take(3 * PIECE_BYTES + 1).collect();
        let (input, sent) = (Input::of(OwnedFd::from(reader).into()).unwrap(), bytes.clone());
        thread::spawn(move || writer.write_all(&sent));
        assert!(fed(&input) == bytes && fed(&input) == bytes);
    }

    #[test]
    fn a_loop_keeps_the_lines_of_its_pipe() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"next\n").unwrap();
        drop(writer);
        assert_eq!(fed(&Input::of(OwnedFd::from(reader.try_clone().unwrap()).into()).unwrap()), b"next\n");
        assert_eq!(io::read_to_string(reader).unwrap(), "next\n");
    }

    #[test]
    fn a_file_is_sent_from_its_offset_and_keeps_it() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"read\nunread\n").unwrap();
        file.seek(io::SeekFrom::Start(5)).unwrap();
        assert_eq!(fed(&Input::of(file.try_clone().unwrap()).unwrap()), b"unread\n");
        assert_eq!(file.stream_position().unwrap(), 5);
    }
}
