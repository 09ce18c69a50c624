//! Which subnets to sweep, and what each is called.

use std::{env, path::Path};

use connection::Error;
use fabric::{Access, transport::local_ports};
use monitor::{
    Settings,
    settings::{Origin, Subnet},
};
use protocol::Problem;

use crate::{cli::serve::Fabrics, commands::fabric::m_key};

/// That of the first active port. Its name does not depend on which that is, so its history stays.
const DEFAULT: &str = "default";

/// Those of the flags, else the environment's simulator, else those of the cluster file, else the local adapter's.
pub fn chosen(asked: &Fabrics, settings: &Settings) -> Result<Vec<Subnet>, Error> {
    if asked.no_fabric {
        return Ok(Vec::new());
    }
    let simulated = |name: &String| live(name, Access { simulator: Some(name.clone()), ..Access::default() });
    let saved = |path: &Path| {
        let name = path
            .file_name()
            .filter(|name| *name != "-")
            .map_or("stdin".into(), |name| name.to_string_lossy());
        Subnet { name: fabric::plain_text(&name), origin: Origin::Saved(path.to_owned()) }
    };
    let mut subnets =
        asked.adapter.iter().map(|adapter| of_adapter(adapter)).collect::<Result<Vec<_>, _>>()?;
    subnets.extend(asked.sim.iter().map(simulated).chain(asked.from.iter().map(|path| saved(path))));
    if subnets.is_empty() {
        subnets
            .extend(env::var("BEOWRIGHT_SIM").ok().filter(|name| !name.is_empty()).as_ref().map(simulated));
    }
    if subnets.is_empty() {
        subnets.clone_from(&settings.subnets);
    }
    if subnets.is_empty() && settings.cluster.is_none() && (has_adapter() || had_adapter(&settings.state)) {
        subnets.push(of_first_port());
    }
    if let Some(path) = &asked.m_key_file {
        with_m_key(&mut subnets, path)?;
    }
    Ok(subnets)
}

pub fn has_adapter() -> bool {
    local_ports().iter().any(|port| port.is_infiniband)
}

/// After a reboot the driver may come late. That is a failing source, and not the end of the fabric's alerts.
pub fn had_adapter(state: &Path) -> bool {
    monitor::has_watched(state, DEFAULT)
}

pub fn of_first_port() -> Subnet {
    live(DEFAULT, Access::default())
}

fn live(name: &str, access: Access) -> Subnet {
    Subnet { name: name.to_owned(), origin: Origin::Live(access) }
}

/// From `mlx5_0` or `mlx5_0:1`.
pub fn of_adapter(text: &str) -> Result<Subnet, Error> {
    let (adapter, port) = text.split_once(':').map_or((text, None), |(adapter, port)| (adapter, Some(port)));
    let refusal = |_| {
        Error::Usage(Problem::new(
            format!("`{text}` names no port of an adapter"),
            "write it as mlx5_0 or mlx5_0:1",
        ))
    };
    let port = port.map(str::parse).transpose().map_err(refusal)?;
    Ok(live(text, Access { adapter: Some(adapter.to_owned()), port, ..Access::default() }))
}

pub fn with_m_key(subnets: &mut [Subnet], path: &Path) -> Result<(), Error> {
    let key = m_key(path)?;
    for subnet in subnets {
        if let Origin::Live(access) = &mut subnet.origin {
            access.m_key = key;
        }
    }
    Ok(())
}
