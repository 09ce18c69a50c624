//! The package source that a node sees: an HTTP server that serves the cache and nothing else.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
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

pub const PORT: u16 = 3143;
/// As the image's sources name it.
pub const ADDRESS: &str = "127.0.0.1:3143";
const MAX_REQUEST_BYTES: u64 = 16 * 1024;
const IDLE_LIMIT: Duration = Duration::from_secs(300);

/// Listens in a network namespace until this process ends.
pub fn serve(network: &File, address: Ipv4Addr, mirror: &Mirror) -> Result<(), Error> {
    let cache = Arc::new(Cache::of(mirror)?);
    let bind = || TcpListener::bind((address, PORT)).doing("start the package relay");
    let listener = namespace::in_network(network, bind)?;
    // These threads are in the host's namespace, from which the mirror can be reached.
    let accept = move || {
        for connection in listener.incoming() {
            let cache = cache.clone();
            let served =
                connection.and_then(|stream| thread::Builder::new().spawn(move || answer(&stream, &cache)));
            if served.is_err() {
                thread::sleep(Duration::from_millis(100));
            }
        }
    };
    thread::Builder::new().spawn(accept).map(drop).doing("start the package relay")
}

fn answer(mut stream: &TcpStream, cache: &Cache) -> io::Result<()> {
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
    let (target, _version) = request_line.strip_prefix("GET ")?.split_once(" HTTP/1.")?;
    // A node behind a gateway asks this relay, as its proxy, for the files of the one that it lacks.
    let target = target.strip_prefix(&format!("http://{ADDRESS}")).unwrap_or(target).strip_prefix('/')?;
    let mut pieces = target.split('%');
    let mut path = pieces.next()?.to_owned();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        path.push(u8::from_str_radix(code, 16).ok()?.into());
        path.push_str(rest);
    }
    ArchivePath::new(&path)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn apts_escapes_are_decoded() {
        let path = requested_path("GET /pool/main/g/gcc/g%2b%2b_1%7e2_amd64.deb HTTP/1.1").unwrap();
        assert_eq!(path.as_str(), "pool/main/g/gcc/g++_1~2_amd64.deb");
    }

    #[test]
    fn only_files_of_the_archive_are_served() {
        for target in [
            "/",
            "/locks/00",
            "/pool/../locks",
            "/pool/%2e%2e/a",
            "/pool/a?b",
            "/pool/%2",
            "http://a.invalid/pool/a",
        ] {
            assert_eq!(requested_path(&format!("GET {target} HTTP/1.1")), None, "{target}");
        }
        assert_eq!(requested_path("PUT /pool/a HTTP/1.1"), None);
    }

    #[test]
    fn pipelined_requests_are_read_one_by_one_and_endless_ones_dropped() {
        let text = format!("one\r\nHost: a\r\n\r\ntwo\r\n\r\nthree\r\n{}\r\n", "a: b\r\n".repeat(9999));
        let mut requests = text.as_bytes();
        let mut next = || read_request_line(&mut requests).unwrap();
        assert_eq!([next(), next()], [Some("one".into()), Some("two".into())]);
        assert_eq!(next(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_request_leaves_the_cache(
            pieces in prop::collection::vec(
                prop::sample::select(&["a", "b+", "/", ".", "..", "%2e", "%2f", "%00", "%", "é", " "][..]),
                0..8,
            ),
        ) {
            if let Some(path) = requested_path(&format!("GET /pool/{} HTTP/1.1", pieces.concat())) {
                prop_assert!(path.as_str().split('/').all(|part| !matches!(part, "" | "." | "..")));
                prop_assert!(path.as_str().chars().all(|c| c.is_ascii_graphic() && c != '%'));
            }
        }
    }
}
