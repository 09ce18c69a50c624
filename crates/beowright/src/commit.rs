//! The git commit that a cluster file comes from, for `history`.

use std::{path::Path, process::Command};

use connection::ledger::Commit;

/// `None` unless git tracks the file.
pub fn of(file: &Path) -> Option<Commit> {
    let file = file.canonicalize().ok()?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        // Under sudo, git must leave no file of root's in the repository.
        git.args(["--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"]);
        let output = git.args(arguments).current_dir(file.parent()?).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    git(&["ls-files", "--error-unmatch", "--", file.file_name()?.to_str()?])?;
    let id = git(&["rev-parse", "HEAD"])?;
    Some(Commit {
        id,
        edited: !git(&["status", "--porcelain", "--untracked-files=no", "--", "."])?.is_empty(),
    })
}
