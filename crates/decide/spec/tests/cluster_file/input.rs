use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use spec::{Error, MAX_FILE_BYTES};

use crate::MINIMAL;

fn read(bytes: &[u8]) -> Result<String, Error> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    spec::read_text(file.path())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn other_encodings_read_like_the_clean_file() {
    let windows = format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        MINIMAL.replace('\n', "\r").into_bytes(),
        gzip(windows.as_bytes()),
    ] {
        assert_eq!(read(&bytes).unwrap(), MINIMAL);
    }
}

#[test]
fn bad_bytes_have_a_place() {
    let error = read(b"a = 1\n# caf\xe9\n").unwrap_err();
    assert_eq!((error.line(), error.column(), error.message()), (Some(2), Some(6), "this is not UTF-8 text"));
    assert!(read(&gzip(MINIMAL.as_bytes())[..40]).unwrap_err().message().contains("damaged"));
}

#[test]
fn the_size_limit_holds_after_gunzip() {
    let mebibyte = gzip(&vec![b'#'; 1 << 20]);
    let error = read(&mebibyte.repeat((MAX_FILE_BYTES >> 20) + 1)).unwrap_err();
    assert!(error.message().contains("16 MiB"));
}

#[test]
fn a_missing_cluster_file_suggests_init() {
    let folder = tempfile::tempdir().unwrap();
    let error = spec::read(&folder.path().join("cluster.toml")).unwrap_err();
    assert_eq!(error.line(), None);
    assert!(error.to_string().contains("beowright init"));
}
