//! Shared folders, and the files by which nodes learn whether they see the same one.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
};

use protocol::{
    evidence::{Examine, Probed, ShareState, ShareWrite, Token, WriteFault},
    expected::{Expected, ExpectedShare},
};

use crate::probe::{background::Pending, files};

/// Of the file's users, how many are tried where root may not write.
const USERS_TRIED: usize = 5;
const ROOT: (u32, u32) = (0, 0);

/// It removes its file when it goes, even if the write ended long after the check gave it up.
pub struct TokenFile {
    pub token: Token,
}

impl Drop for TokenFile {
    fn drop(&mut self) {
        let _ = files::acting_as((self.token.uid, self.token.gid), || fs::remove_file(&self.token.path));
    }
}

/// The result is a function that waits for them.
pub fn probe(
    expected: &Expected,
    call: Option<&Examine>,
    exports: &Exports,
) -> impl FnOnce() -> (Vec<ShareState>, Vec<TokenFile>) + use<> {
    let witness = call.filter(|call| call.is_witness);
    let start = |path: String| {
        let (own, witness, exports) = (path.clone(), witness.cloned(), exports.clone());
        (path, Pending::of_files(move || look(own, witness.as_ref(), &exports)))
    };
    let started: Vec<_> = expected.shares.iter().map(|share| start(share.path.clone())).collect();
    let count = |share: &ExpectedShare| {
        let is_asked =
            call.is_some() && share.quota.is_some() && share.server.as_ref() == Some(&expected.name);
        let path = share.path.clone();
        is_asked.then(|| {
            Pending::of_command(move || crate::quota::Table::state(&path).map_err(|error| error.to_string()))
        })
    };
    let quotas: Vec<_> = expected.shares.iter().map(count).collect();
    let exports = exports.clone();
    move || {
        let finish = |(path, pending): (String, Pending<_>)| {
            pending.wait().unwrap_or_else(|why| (unseen(path, Err(why), &exports), None))
        };
        let (mut states, tokens): (Vec<ShareState>, Vec<_>) = started.into_iter().map(finish).unzip();
        for (state, quota) in states.iter_mut().zip(quotas) {
            state.quota = quota.map(|quota| quota.wait().flatten());
        }
        (states, tokens.into_iter().flatten().collect())
    }
}

fn unseen(path: String, real_path: Probed<Option<String>>, exports: &Exports) -> ShareState {
    ShareState {
        is_exported: exports.cover(Path::new(&path)),
        path,
        real_path,
        room: None,
        write: None,
        quota: None,
    }
}

fn look(path: String, witness: Option<&Examine>, exports: &Exports) -> (ShareState, Option<TokenFile>) {
    let real = match fs::canonicalize(&path) {
        Ok(real) => real,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return (unseen(path, Ok(None), exports), None);
        }
        Err(error) if crate::probe::mounts::is_lost_server(&error) => {
            return (unseen(path, Err(error.to_string()), exports), None);
        }
        // Root may be nobody on the way there.
        Err(_) => path.clone().into(),
    };
    // This also wakes an automount.
    let room = files::room(&real).ok();
    let (write, token) = witness.map(|call| leave_token(&path, call)).unzip();
    let is_exported = exports.cover(&real) || exports.cover(Path::new(&path)) || exports.bind(&real);
    let real_path = Ok(Some(real.to_string_lossy().into_owned()));
    (ShareState { path, real_path, room, is_exported, write, quota: None }, token.flatten())
}

/// The folders that this node's NFS server is told to export.
#[derive(Clone)]
pub struct Exports(pub Arc<[String]>);

impl Exports {
    pub fn read() -> Self {
        let exports = files::with_drop_ins("/etc/exports", "/etc/exports.d", ".exports");
        let folders = files::lines_in_effect(&exports).filter_map(|line| line.split_whitespace().next());
        Self(folders.map(|folder| folder.trim_matches('"').to_owned()).collect())
    }

    pub fn cover(&self, path: &Path) -> bool {
        self.0.iter().any(|folder| path.starts_with(folder))
    }

    /// An NFSv4 server often exports a bind mount of the folder.
    fn bind(&self, path: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
        let exported: Vec<_> = self.0.iter().filter_map(|folder| identity(Path::new(folder))).collect();
        let is_local = |folder: &&Path| !exported.is_empty() && folder.parent().is_some();
        path.ancestors().filter(is_local).filter_map(identity).any(|own| exported.contains(&own))
    }
}

/// From the table that `exportfs` keeps.
pub fn live_exports() -> Option<Vec<String>> {
    let table = fs::read_to_string("/var/lib/nfs/etab").ok()?;
    let mut folders: Vec<_> = table.lines().filter_map(|line| line.split_whitespace().next()).collect();
    // It has a line for each client.
    folders.sort_unstable();
    folders.dedup();
    Some(folders.into_iter().map(|folder| folder.replace("\\040", " ")).collect())
}

fn leave_token(share: &str, call: &Examine) -> (ShareWrite, Option<TokenFile>) {
    let refusal = match write_token(share, share, ROOT, call) {
        Ok((file, 0)) => return (ShareWrite::AsRoot, Some(file)),
        Ok((file, owner)) => {
            return (ShareWrite::Squashed(format!("root's file belongs to uid {owner}")), Some(file));
        }
        Err(error) if files::write_fault(&error) == WriteFault::Denied => error,
        Err(error) => return (ShareWrite::Failed(files::write_fault(&error)), None),
    };
    match other_writers(share, &call.expected)
        .iter()
        .find_map(|(folder, ids)| write_token(share, folder, *ids, call).ok())
    {
        Some((file, owner)) => {
            (ShareWrite::Squashed(format!("root gets \"{refusal}\", and uid {owner} can write")), Some(file))
        }
        None => (ShareWrite::Failed(WriteFault::Denied), None),
    }
}

/// The folder's owner, and users in the folder itself or in their homes there.
fn other_writers(share: &str, expected: &Expected) -> Vec<(String, (u32, u32))> {
    let Ok(folder) = fs::metadata(share) else { return Vec::new() };
    let names: Vec<_> = expected
        .users
        .iter()
        .take(USERS_TRIED)
        .map(|(name, _)| name.clone())
        .chain(crate::host::login())
        .collect();
    let accounts = crate::accounts::Accounts::with_directory(&names).ok();
    let users: Vec<_> = names.iter().filter_map(|name| accounts.as_ref()?.user(name)).collect();
    let uids = std::iter::once(folder.uid()).chain(users.iter().map(|user| user.uid)).filter(|&uid| uid != 0);
    let homes = users.iter().filter(|user| Path::new(&user.home).starts_with(share));
    let at_home = homes.map(|user| (user.home.clone(), (user.uid, user.gid)));
    uids.map(|uid| (share.to_owned(), (uid, folder.gid()))).chain(at_home).collect()
}

/// With the uid that the file came to belong to.
fn write_token(
    share: &str,
    folder: &str,
    (uid, gid): (u32, u32),
    call: &Examine,
) -> io::Result<(TokenFile, u32)> {
    let writer = call.expected.name.clone();
    let path = format!("{folder}/.beowright-check-{}-{writer}", files::tag(&call.nonce, share.as_bytes()));
    files::acting_as((uid, gid), || {
        let mut file = File::create_new(&path)?;
        let made = TokenFile { token: Token { share: share.to_owned(), writer, path, uid, gid } };
        file.write_all(b"`beowright check` removes this file within seconds.\n")?;
        Ok((made, file.metadata()?.uid()))
    })
}

/// The name is new, so no cache can answer for the server.
pub fn sees(token: &Token) -> Probed<bool> {
    files::acting_as((token.uid, token.gid), || fs::exists(&token.path)).map_err(|error| error.to_string())
}
