//! Room in the folders that Slurm and the system need, and a small write in each.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use nix::{errno::Errno, fcntl::OFlag};
use protocol::evidence::{Daemon, Folder, WriteFault};

use crate::probe::{background::Pending, conf, files, setting::Setting};

pub const BLOCK: usize = 4096;

struct Wanted {
    path: String,
    purpose: &'static str,
    /// `None` where only the room counts.
    writer: Option<String>,
}

/// The result is a function that waits for them.
pub fn probe(setting: &Setting) -> impl FnOnce() -> Vec<Folder> + use<> {
    let start = |Wanted { path, purpose, writer }| {
        let (own_path, own_writer) = (String::clone(&path), Option::clone(&writer));
        let pending = Pending::of_files(move || {
            let path = Path::new(&own_path);
            (files::room(path), own_writer.and_then(|writer| try_writing(path, &writer)))
        });
        (path, purpose, writer, pending)
    };
    let started: Vec<_> = wanted(setting).into_iter().map(start).collect();
    || {
        let mut folders = Vec::new();
        for (path, purpose, writer, pending) in started {
            let (room, fault) = match pending.wait() {
                Ok((room, fault)) => (room.map_err(|error| error.to_string()), fault),
                Err(why) => (Err(why), None),
            };
            folders.push(Folder {
                path,
                purpose: purpose.to_owned(),
                room,
                writer: writer.unwrap_or_default(),
                fault,
            });
        }
        folders
    }
}

/// Slurm's come first, so that a full disk is named for what it breaks.
fn wanted(setting: &Setting) -> Vec<Wanted> {
    let mut all = Vec::new();
    if let Some(conf) = setting.conf.as_ref().ok().filter(|conf| conf.options.is_ok()) {
        let slurms = [
            (Daemon::Slurmd, "SlurmdSpoolDir", Some("/var/spool/slurmd"), "root"),
            (Daemon::Slurmctld, "StateSaveLocation", Some("/var/spool"), conf.slurm_user()),
            (Daemon::Slurmd, "SlurmdLogFile", None, "root"),
            (Daemon::Slurmctld, "SlurmctldLogFile", None, "root"),
        ];
        for (_, purpose, default, writer) in slurms.into_iter().filter(|row| setting.daemons.contains(&row.0))
        {
            let named = conf::path_of(conf, purpose, &setting.hostname);
            let path = match default {
                Some(default) => named.or(Some(default.to_owned())),
                None => named.and_then(|file| Some(Path::new(&file).parent()?.to_str()?.to_owned())),
            };
            all.extend(path.map(|path| Wanted { path, purpose, writer: Some(writer.to_owned()) }));
        }
    }
    let systems = [
        ("/tmp", "temporary files", Some("root")),
        ("/dev/shm", "MPI's shared memory", None),
        ("/", "the system", None),
        ("/var/log", "the system's logs", None),
        ("/run", "the daemons' sockets", None),
    ];
    all.extend(systems.map(|(path, purpose, writer)| Wanted {
        path: path.to_owned(),
        purpose,
        writer: writer.map(str::to_owned),
    }));
    all
}

fn try_writing(folder: &Path, writer: &str) -> Option<WriteFault> {
    let ids = match writer {
        "root" => (0, 0),
        _ => {
            let accounts = crate::accounts::Accounts::with_directory(&[writer.to_owned()]).ok()?;
            accounts.user(writer).map(|user| (user.uid, user.gid))?
        }
    };
    files::acting_as(ids, || write_and_forget(folder, BLOCK)).err().map(|error| files::write_fault(&error))
}

/// A file without a name leaves no trace, but not every file system has them.
pub fn write_and_forget(folder: &Path, bytes: usize) -> io::Result<()> {
    let block = vec![0; bytes];
    let unsupported = [Errno::EOPNOTSUPP, Errno::EISDIR, Errno::EINVAL].map(|errno| Some(errno as i32));
    match File::options().write(true).mode(0o600).custom_flags(OFlag::O_TMPFILE.bits()).open(folder) {
        Ok(mut file) => file.write_all(&block),
        Err(error) if unsupported.contains(&error.raw_os_error()) => {
            let mut file = create_and_unlink(folder)?;
            file.write_all(&block).and_then(|()| file.sync_all())
        }
        Err(error) => Err(error),
    }
}

/// The name goes before the write, which may hang until this process has ended.
fn create_and_unlink(folder: &Path) -> io::Result<File> {
    let path = folder.join(format!(".beowright-probe-{}-{}", crate::logs::now(), std::process::id()));
    let file = File::create_new(&path)?;
    let _ = fs::remove_file(path);
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_leaves_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        write_and_forget(folder.path(), BLOCK).unwrap();
        assert!(files::entries(folder.path()).is_empty());
        let missing = write_and_forget(&folder.path().join("missing"), BLOCK).unwrap_err();
        assert_eq!(files::write_fault(&missing), WriteFault::Missing);
    }

    #[test]
    fn a_named_file_has_lost_its_name_before_it_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = create_and_unlink(folder.path()).unwrap();
        assert!(files::entries(folder.path()).is_empty());
        file.write_all(b"x").unwrap();
    }
}
