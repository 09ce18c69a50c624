//! What the cluster file and this machine say should be watched.

use std::{path::Path, sync::Arc};

use monitor::{Feeds, Settings};
use ops::Error;

use super::{bad_input, state_folder};
use crate::cli::{Global, Serve};

pub fn site(global: &Global, asked: &Serve) -> Result<(Settings, Feeds), Error> {
    let mut settings = Settings::new(state_folder(asked)?);
    if global.file != Path::new("cluster.toml") || global.file.exists() {
        let read = || spec::read(&global.file)?.without_unsupported()?.0.parse();
        settings.cluster = Some(Arc::new(read().map_err(bad_input)?));
    }
    Ok((settings, Feeds::default()))
}
