//! Calls mstflint's programs. Each call and format is as in its releases 4.21 and 4.31.

use std::path::{Path, PathBuf};

use platform::Software;
use protocol::{
    hca::{LOCKDOWN, LOCKDOWN_NEXT},
    wire::{Exec, Output},
};

use super::hindrance;
use crate::{
    error::{Error, Result},
    process::execute,
};

/// A build from source comes before the distribution's.
const FOLDERS: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, Clone, Copy)]
pub enum Tool {
    Flint,
    Config,
    Reset,
    Link,
}

impl Tool {
    /// Its name in mstflint, and in the vendor's build of the same programs.
    fn names(self) -> [&'static str; 2] {
        match self {
            Self::Flint => ["mstflint", "flint"],
            Self::Config => ["mstconfig", "mlxconfig"],
            Self::Reset => ["mstfwreset", "mlxfwreset"],
            Self::Link => ["mstlink", "mlxlink"],
        }
    }

    pub fn find(self) -> Option<PathBuf> {
        find_program(&self.names())
    }

    pub fn run(self, arguments: &[&str], seconds: u64) -> Result<Output> {
        let missing = || {
            Error::refused(
                format!("{} is not installed", self.names()[0]),
                format!("install the package {}", Software::Mstflint.in_advice()),
            )
        };
        let program = self.find().ok_or_else(missing)?.to_string_lossy().into_owned();
        let mut exec = Exec::new([program.as_str()].iter().chain(arguments), seconds);
        // mstfwreset starts its siblings by name.
        exec.env.push(("PATH".to_owned(), search_path()));
        execute(&exec, None)
    }

    /// What it printed, if it succeeded.
    pub fn ask(self, arguments: &[&str], seconds: u64) -> Result<String> {
        let output = self.run(arguments, seconds)?;
        if output.succeeded() { Ok(output.stdout) } else { Err(self.failure(arguments, &output)) }
    }

    pub fn failure(self, arguments: &[&str], output: &Output) -> Error {
        if arguments.contains(&"-d") && hindrance::is_locked_out(Path::new("/")) {
            return Error::refused(LOCKDOWN, LOCKDOWN_NEXT);
        }
        let command = format!("{} {}", self.names()[0], arguments.join(" "));
        Error::Command { command, complaint: complaint(output) }
    }
}

/// By the first of its names that exists.
pub fn find_program(names: &[&str]) -> Option<PathBuf> {
    let path = search_path();
    let folders = || path.split(':').map(Path::new).filter(|folder| folder.is_absolute());
    let mut places = names.iter().flat_map(|name| folders().map(move |folder| folder.join(name)));
    places.find(|program| program.is_file())
}

pub fn search_path() -> String {
    std::env::var("PATH").map_or(FOLDERS.to_owned(), |own| format!("{own}:{FOLDERS}"))
}

/// These programs mark an error with `-E-`, on standard output and often after a progress bar.
fn complaint(output: &Output) -> String {
    let lines = output.stdout.lines().chain(output.stderr.lines());
    let errors: Vec<_> = lines.filter_map(|line| Some(line.split_once("-E-")?.1.trim())).collect();
    match (errors.is_empty(), output.code) {
        (false, _) => errors.join(" ").trim_end_matches('.').to_owned(),
        (true, None) => Output { stdout: String::new(), ..output.clone() }.complaint(),
        (true, Some(_)) => output.complaint(),
    }
}

/// The value of a line such as `PSID:   MT_0000000008`, unless it is empty or `N/A`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let pairs = text.lines().filter_map(|line| line.split_once(':'));
    let value = pairs.into_iter().find(|(key, _)| key.trim() == name)?.1.trim();
    (!value.is_empty() && value != "N/A").then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_is_found_behind_a_progress_bar() {
        let output =
            |code, stdout: &str| Output { code, timed_out: false, stdout: stdout.into(), stderr: "".into() };
        let burn = "\n    Current FW version on flash:  2.40.5030\n\nBurning FS2 FW image without signatures -  41%\r";
        let failed = format!("{burn}-E- Burning FS2 image failed: Flash write failed.\n");
        assert_eq!(complaint(&output(Some(1), &failed)), "Burning FS2 image failed: Flash write failed");
        assert_eq!(complaint(&output(None, burn)), "it was killed");
    }
}
