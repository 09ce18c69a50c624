//! What a second controller needs: a state folder that outlives either of the two.

use std::path::Path;

use super::nodes::Nodes;
use crate::{
    Share,
    fault::{Fault, Span},
};

pub fn check_state_dir(
    state_dir: Option<&(String, Span)>,
    nodes: &Nodes,
    shares: &[Share],
) -> Result<(), Fault> {
    let Some((standby, role_span)) = &nodes.standby else { return Ok(()) };
    let name = &nodes.all[*standby].name;
    let Some((folder, span)) = state_dir else {
        let message = format!("the standby controller `{name}` needs `state_dir` in [slurm]");
        let help =
            "set it to a folder in a share that neither controller serves, so that both can read the queue";
        return Err(Fault::new(role_span, message, help));
    };
    let Some(share) = shares.iter().find(|share| Path::new(folder).starts_with(&share.path)) else {
        let message =
            format!("`state_dir` lies in no share, so the standby controller `{name}` cannot read it");
        let help =
            "add a [shares.NAME] that holds it, served by a third node, or without `server` if it exists";
        return Err(Fault::new(span, message, help).against(role_span));
    };
    match share.export.as_ref().map(|export| export.server) {
        Some(server) if server == nodes.controller || server == *standby => {
            let (share, server) = (&share.name, &nodes.all[server].name);
            let message =
                format!("`state_dir` lies in the share `{share}`, which the controller `{server}` serves");
            let help = "use a share that neither controller serves, or the queue is lost with that machine";
            Err(Fault::new(span, message, help))
        }
        _ => Ok(()),
    }
}
