//! The package source that a node sees: an HTTP server on its loopback, which serves the cache and nothing else.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use super::{
    Mirror,
    cache::{ArchivePath, Cache, Miss},
};
use crate::{
    error::{Context, Error},
    namespace,
};

pub const ADDRESS: &str = "127.0.0.1:3143";
const MAX_REQUEST_BYTES: u64 = 16 * 1024;
const IDLE_LIMIT: Duration = Duration::from_secs(300);

/// Returns a new network namespace in which the relay listens until this process ends.
pub fn serve_in_new_network(mirror: &Mirror) -> Result<File, Error> {
    let cache = Arc::new(Cache::of(mirror)?);
    let (network, listener) = namespace::on_own_thread(|| {
        let network = namespace::enter_new_network()?;
        Ok((network, TcpListener::bind(ADDRESS).doing("start the package relay")?))
    })?;
    // These threads are in the host's namespace, from which the mirror can be reached.
    let accept = move || {
        for connection in listener.incoming() {
            let cache = cache.clone();
            let served =
                connection.and_then(|stream| thread::Builder::new().spawn(move || serve(&stream, &cache)));
            if served.is_err() {
                thread::sleep(Duration::from_millis(100));
            }
        }
    };
    thread::Builder::new().spawn(accept).doing("start the package relay")?;
    Ok(network)
}

fn serve(mut stream: &TcpStream, cache: &Cache) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(IDLE_LIMIT))?;
    stream.set_write_timeout(Some(IDLE_LIMIT))?;
    let mut requests = BufReader::new(stream);
    while let Some(line) = read_request_line(&mut requests)? {
        let found = requested_path(&line).ok_or(Miss::NotFound).and_then(|path| cache.open(&path));
        let (status, file) = match found {
            Ok(file) => ("200 OK".into(), Some(file)),
            Err(Miss::NotFound) => ("404 Not Found".into(), None),
            // apt shows the status line, so the cause reaches whoever is installing.
            Err(Miss::Failed(why)) => {
                let why: String = why.chars().filter(|c| matches!(c, ' '..='~')).take(300).collect();
                (format!("502 {why}"), None)
            }
        };
        let length = file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.len());
        stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n").as_bytes())?;
        if let Some(mut file) = file {
            io::copy(&mut file, &mut stream)?;
        }
    }
    Ok(())
}

/// Reads one request and returns its first line; `None` if the client is done, or its request has no end.
fn read_request_line(requests: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut lines = requests.take(MAX_REQUEST_BYTES).lines();
    let first = lines.next().transpose()?;
    for header in lines {
        if header?.is_empty() {
            return Ok(first);
        }
    }
    Ok(None)
}

fn requested_path(request_line: &str) -> Option<ArchivePath> {
    let (target, _version) = request_line.strip_prefix("GET /")?.split_once(" HTTP/1.")?;
    let mut pieces = target.split('%');
    let mut path = pieces.next()?.to_owned();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        path.push(u8::from_str_radix(code, 16).ok()?.into());
        path.push_str(rest);
    }
    ArchivePath::new(&path)
}
