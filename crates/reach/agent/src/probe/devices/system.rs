//! Where devices are read from: this node, or a made-up one in a test.

use std::{path::PathBuf, sync::Arc, time::Duration};

use protocol::{evidence::Probed, wire::Output};

use crate::probe::{
    background::{COMMAND_SECONDS, Pending},
    files,
};

/// Runs a program for at most so many seconds.
pub type Runner = dyn Fn(&[&str], u64) -> Probed<Output> + Send + Sync;

/// A root folder, and a way to run programs.
#[derive(Clone)]
pub struct System {
    pub root: PathBuf,
    pub run: Arc<Runner>,
    /// Between two looks at what may pass.
    pub pause: Duration,
}

impl System {
    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    pub(super) fn text(&self, path: &str) -> String {
        crate::files::text(self.path(path))
    }

    pub(super) fn names_in(&self, folder: &str) -> impl Iterator<Item = String> + use<> {
        files::entries(self.path(folder)).into_iter().map(|path| files::name(&path))
    }

    pub(super) fn stdout(&self, argv: &[&str]) -> Probed<String> {
        let output = (self.run)(argv, COMMAND_SECONDS)?;
        if output.succeeded() {
            Ok(output.stdout)
        } else {
            Err(format!("{}: {}", argv[0], output.complaint()))
        }
    }

    pub(super) fn start<T: Send + 'static>(
        &self,
        seconds: u64,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Pending<T> {
        let own = self.clone();
        Pending::start(seconds, move || work(&own))
    }
}
