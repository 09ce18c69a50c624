//! The folder, its lock, and the format's version.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    sync::Mutex,
    time::Duration,
};

use protocol::Problem;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Store, transact};
use crate::Error;

pub const FILE: &str = "monitor.db";
const VERSION: i64 = 1;
/// `BWmo`.
const APPLICATION: i64 = 0x4257_6d6f;
const RESERVE: &str = "reserve";
pub const RESERVE_BYTES: usize = 1 << 20;
pub const LOG_BYTES: u64 = 1 << 20;
const LEAST_BYTES: u64 = 8 << 20;

impl Store {
    pub fn open(folder: &Path, max_bytes: u64) -> Result<Self, Error> {
        if max_bytes < LEAST_BYTES {
            return Err(Error::new("the store cannot work in less than 8 MiB", "allow it 8M or more"));
        }
        let held = lock_folder(folder)?;
        let path = folder.join(FILE);
        let unusable = |error: rusqlite::Error| match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => damaged(&path, error),
            _ => Error::new(
                format!("cannot open {}: {error}", path.display()),
                "check that disk and its free space",
            ),
        };
        let mut may_lack_ids = !has_reserve(folder);
        // A full disk must leave room for SQLite's own files.
        give_up_reserve(folder);
        let (mut writer, log_index) = connect_first(&path).map_err(unusable)?;
        let number = |query| writer.query_row(query, [], |row| row.get::<_, i64>(0)).map_err(unusable);
        let found = (number("PRAGMA application_id")?, number("PRAGMA user_version")?);
        match found {
            (APPLICATION, VERSION) => {}
            (APPLICATION, other) => {
                let cause =
                    format!("{} has format {other}, and this release reads {VERSION}", path.display());
                return Err(Error::new(cause, "use a newer Beowright, or name another folder with --state"));
            }
            (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => {
                may_lack_ids = false;
                create(&mut writer).map_err(unusable)?
            }
            _ => return Err(damaged(&path, "another program wrote it")),
        }
        writer
            .execute_batch(&format!(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
                 PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {LOG_BYTES};",
                LOG_BYTES / 4096
            ))
            .map_err(unusable)?;
        // Otherwise `recover` makes it, once an id beyond the lacking ones is stored.
        let lack = (!may_lack_ids).then(|| make_reserve(folder)).and_then(Result::err);
        let failure = lack.map(|error| lack_of_room(folder, &error));
        Ok(Self {
            folder: folder.to_owned(),
            max_bytes,
            reader: Mutex::new(connect(&path, log_index).map_err(unusable)?),
            log_index,
            writer: Mutex::new(writer),
            waiting: Mutex::default(),
            failure: Mutex::new(failure),
            damage: Mutex::default(),
            may_lack_ids,
            _lock: held,
        })
    }

    /// Whether the store in this folder has that memory. It makes no store, and leaves it to `open` to refuse a bad one.
    pub fn has_state(folder: &Path, name: &str) -> bool {
        let query = "SELECT EXISTS (SELECT 1 FROM memories WHERE name = ?)";
        connect_first(&folder.join(FILE))
            .and_then(|(connection, _)| connection.query_row(query, [name], |row| row.get(0)))
            .unwrap_or(false)
    }
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(
        format!("{} is not a sound store: {cause}", path.display()),
        "restore it, or move it away and lose the history",
    )
}

fn lock_folder(folder: &Path) -> Result<File, Error> {
    let unusable = |error: io::Error| {
        Error::new(
            format!("cannot use {}: {error}", folder.display()),
            "name a folder of your own with --state",
        )
    };
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
    let held = File::open(folder).map_err(unusable)?;
    match held.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(unusable(error)),
        Err(TryLockError::WouldBlock) => {
            let cause = format!("another `beowright serve` uses {}", folder.display());
            return Err(Error::new(cause, "end that one, or name another folder with --state"));
        }
    }
    // It names users and their jobs. SQLite gives its other files the same mode.
    File::options().append(true).create(true).mode(0o600).open(folder.join(FILE)).map_err(unusable)?;
    Ok(held)
}

/// Where SQLite keeps the index of its log. All connections of a process must agree on it.
#[derive(Clone, Copy)]
pub enum LogIndex {
    InAFile,
    /// It needs no room on the disk, but no other program can open the store meanwhile.
    InMemory,
}

fn connect_first(path: &Path) -> rusqlite::Result<(Connection, LogIndex)> {
    use ErrorCode::*;
    let with = |log_index| {
        let connection = connect(path, log_index)?;
        // The first read makes the index.
        connection.query_row("PRAGMA user_version", [], |_| Ok(()))?;
        Ok((connection, log_index))
    };
    with(LogIndex::InAFile).or_else(|error: rusqlite::Error| match error.sqlite_error_code() {
        Some(SystemIoFailure | DiskFull | CannotOpen) => with(LogIndex::InMemory),
        _ => Err(error),
    })
}

pub fn connect(path: &Path, log_index: LogIndex) -> rusqlite::Result<Connection> {
    let vfs = match log_index {
        LogIndex::InAFile => "unix",
        LogIndex::InMemory => "unix-excl",
    };
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags_and_vfs(path, flags, vfs)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    connection.execute_batch("PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

fn create(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.execute_batch("PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL")?;
    transact(connection, |transaction| {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction
            .execute_batch(&format!("PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION}"))
    })
}

pub fn lack_of_room(folder: &Path, error: &io::Error) -> Problem {
    Problem::new(format!("cannot write to {}: {error}", folder.display()), "free some space there")
}

pub fn has_reserve(folder: &Path) -> bool {
    folder.join(RESERVE).exists()
}

pub fn make_reserve(folder: &Path) -> io::Result<()> {
    // Zeros would take no room on a file system that compresses.
    let mut filling = vec![0; RESERVE_BYTES];
    getrandom::fill(&mut filling).map_err(io::Error::other)?;
    let written = File::create(folder.join(RESERVE)).and_then(|mut file| file.write_all(&filling));
    written.inspect_err(|_| give_up_reserve(folder))
}

pub fn give_up_reserve(folder: &Path) {
    let _ = fs::remove_file(folder.join(RESERVE));
}
