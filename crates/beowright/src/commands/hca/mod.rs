mod tables;

use std::{path::Path, time::Duration};

use connection::{Error, NodeFailure};
use firmware::{FirmwareOptions, ModeOptions, Scope};
use protocol::{Problem, Warning, rdma::PortMode};
use serde::Serialize;

use super::{Done, Loaded};
use crate::{
    cli::{
        Global,
        hca::{Action, Hca, Mode},
    },
    output::{self, Ending},
    show, terminal,
};

pub fn hca(global: &Global, asked: Hca) -> Done {
    let is_local = asked.local || global.file == Path::new("cluster.toml") && !global.file.exists();
    if is_local && global.nodes.is_some() {
        let next = "name the cluster file with -f, or leave -w out to work on this machine";
        return Err(Error::Usage(Problem::new("-w chooses among a cluster file's nodes", next)));
    }
    let loaded = (!is_local).then(|| Loaded::new(global)).transpose()?;
    let scope = loaded
        .as_ref()
        .map_or(Scope::ThisMachine, |loaded| Scope::Cluster(&loaded.cluster, &loaded.selection));
    let access = terminal::access(global)?;
    let outcome = match asked.action {
        Action::List => firmware::list(scope, &access)
            .map(|listing| conclude(global, &listing, tables::listing, &[], &listing.failures)),
        Action::SetMode { mode, device, port } => {
            let mode = match mode {
                Mode::Ib => PortMode::Ib,
                Mode::Eth => PortMode::Eth,
                Mode::Vpi => PortMode::Vpi,
            };
            firmware::set_mode(scope, &ModeOptions { mode, device, port }, &access).map(|set| {
                conclude(global, &set, |set| tables::modes(set, is_local), &set.warnings, &set.failures)
            })
        }
        Action::Firmware { image, from_psid, to_psid, without_backup, wait } => {
            let (psid_change, link_limit) = (from_psid.zip(to_psid), Duration::from_secs(wait.into()));
            firmware::firmware(
                scope,
                &FirmwareOptions { image, psid_change, without_backup, link_limit },
                &access,
            )
            .map(|updates| conclude(global, &updates, tables::updates, &updates.warnings, &updates.failures))
        }
    };
    if let (Err(Error::Nodes { failures, .. }), true) = (&outcome, global.json) {
        output::print_json(&serde_json::json!({ "failures": failures }));
    }
    outcome
}

fn conclude<T: Serialize>(
    global: &Global,
    result: &T,
    words: impl Fn(&T) -> String,
    warnings: &[Warning],
    failures: &[NodeFailure],
) -> Ending {
    if global.json {
        output::print_json(result)
    } else {
        output::print(&words(result))
    }
    show::warnings(warnings);
    show::failures(failures);
    Ending::fine_if(failures.is_empty())
}
