use std::path::Path;

use connection::Error;
use lab::simulation::{self, FabricReport, Shape};
use serde_json::json;

use super::lab::{failed, result};
use crate::{
    cli::{Global, fabric::Break},
    progress,
};

pub fn up(global: &Global, dir: &Path, shape: &str, on: Option<&str>) -> Result<(), Error> {
    let shape = Shape::parse(shape, global.file.clone()).map_err(failed)?;
    announce(global, &simulation::up(dir, &shape, on, &mut progress::stage).map_err(failed)?);
    Ok(())
}

pub fn mend(global: &Global, dir: &Path) -> Result<(), Error> {
    announce(global, &simulation::mend(dir, &mut progress::stage).map_err(failed)?);
    Ok(())
}

pub fn break_it(global: &Global, dir: &Path, request: &Break) -> Result<(), Error> {
    let done =
        simulation::inject(dir, request.fault, request.device.as_deref(), request.port).map_err(failed)?;
    result(global, &json!({ "done": done }), &done);
    Ok(())
}

fn announce(global: &Global, report: &FabricReport) {
    let FabricReport { sim, switches, hosts, links, .. } = report;
    let left_out: String = report.left_out.iter().map(|what| format!("Left out: {what}\n")).collect();
    let next = match &report.on {
        None => format!("export BEOWRIGHT_SIM={sim}; beowright fabric check"),
        Some(node) => format!(
            "as root on {node}, echo BEOWRIGHT_SIM={sim} >/etc/default/beowright-monitor; \
             systemctl try-restart beowright-monitor"
        ),
    };
    let text = format!(
        "{left_out}The simulated fabric is up. Switches: {switches}, hosts: {hosts}, links: {links}.\n\
         Next: {next}"
    );
    result(global, report, &text);
}
