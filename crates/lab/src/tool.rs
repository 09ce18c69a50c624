//! The host's programs and files.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::error::{Context, Error};

/// The programs that every lab runs, with its Debian and Ubuntu package.
const NEEDED: [(&str, &str); 5] = [
    ("apt-get", "apt"),
    ("ip", "iproute2"),
    ("mmdebstrap", "mmdebstrap"),
    ("ssh", "openssh-client"),
    ("ssh-keygen", "openssh-client"),
];

pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn require_root() -> Result<(), Error> {
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    Err(Error::failed("the lab needs root, for its nodes and namespaces", "run the command with sudo"))
}

/// Checks for the programs of every lab, and for these.
pub fn require(more: &[(&str, &str)]) -> Result<(), Error> {
    let mut packages: Vec<&str> = NEEDED
        .iter()
        .chain(more)
        .filter(|(program, _)| find(program).is_none())
        .map(|(_, package)| *package)
        .collect();
    packages.dedup();
    if packages.is_empty() {
        return Ok(());
    }
    Err(Error::failed(
        format!("the lab needs a Debian or Ubuntu host with these packages: {}", packages.join(", ")),
        format!("run `apt-get install {}`", packages.join(" ")),
    ))
}

/// Also looks in the sbin folders, which `su` leaves out of PATH.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(env::split_paths(SYSTEM_PATH))
        .map(|folder| folder.join(program))
        .find(|file| file.is_absolute() && file.is_file())
}

pub fn command(program: &str) -> Command {
    Command::new(find(program).unwrap_or_else(|| program.into()))
}

/// Runs a command to its end and returns what it printed.
pub fn output(command: &mut Command, action: &str) -> Result<String, Error> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let step = activity::Step::begin(format_args!("{action}: `{}`", activity::command_line(words)));
    let output = command.stdin(Stdio::null()).output().doing(action)?;
    step.end(output.status);
    if !output.status.success() {
        let complaint = last_lines(&String::from_utf8_lossy(&output.stderr));
        return Err(format!("{}{complaint}", output.status)).doing(action);
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The end of a log, indented to follow a message and harmless to a terminal.
pub fn last_lines(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(8)..]
        .iter()
        .map(|line| format!("\n  log: {}", line.replace(char::is_control, "")))
        .collect()
}

pub fn end_of_log(path: &Path) -> String {
    last_lines(&String::from_utf8_lossy(&fs::read(path).unwrap_or_default()))
}

/// Where `replace_file` prepares the next content of `path`.
pub fn draft_of(path: &Path) -> PathBuf {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".lab-draft");
    draft.into()
}

pub fn replace_file(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    replace_file_as(path, content, 0o666)
}

pub fn replace_file_as(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<(), Error> {
    use std::{io::Write, os::unix::fs::OpenOptionsExt};
    let draft = draft_of(path);
    remove(&draft)?;
    let mut file =
        fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft).at("write", path)?;
    file.write_all(content.as_ref()).at("write", path)?;
    fs::rename(&draft, path).at("write", path)
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<(), Error> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).at("remove", path),
        _ => fs::remove_file(path).at("remove", path),
    }
}

/// Creates a folder with exactly this mode, whatever the umask. One that exists is left as it is.
pub fn create_dir(path: &Path, mode: u32) -> Result<(), Error> {
    use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
    match fs::DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created
            .and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(mode)))
            .at("create", path),
    }
}

/// The folder's entries; none if it cannot be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Twelve hex digits that stand for `content` in a file name.
pub fn digest(content: impl AsRef<[u8]>) -> String {
    use sha2::{Digest, Sha256};
    Sha256::digest(content)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}
