//! The subcommands of `fabric`.

mod check;
mod context;
mod counters;
mod figures;
mod inventory;
mod live;
mod manager;
mod port;
mod route;
mod screen;
mod top;

use connection::Error;
use context::Context;
pub(super) use context::m_key;
use protocol::Problem;

use super::Done;
use crate::cli::{
    Global,
    fabric::{Action, Fabric},
};

pub fn fabric(global: &Global, Fabric { action, source }: Fabric) -> Done {
    let takes_nodes =
        matches!(action, Action::Hosts | Action::Links { .. } | Action::Counters(_) | Action::Top(_));
    if global.nodes.is_some() && !takes_nodes {
        return Err(Error::Usage(Problem::new("this command works on the whole fabric", "leave -w out")));
    }
    let rests_on_the_file = matches!(action, Action::Check { .. } | Action::TopologyConf);
    let context = Context::new(global, &source, rests_on_the_file)?;
    match action {
        Action::Discover { format, save } => inventory::discover(&context, format, save.as_deref()),
        Action::Hosts => inventory::hosts(&context),
        Action::Switches => inventory::switches(&context),
        Action::Links { device } => inventory::links(&context, device.as_deref()),
        Action::Counters(request) => counters::counters(&context, &request),
        Action::Top(request) => top::top(&context, &request),
        Action::Check { interval, against } => check::check(&context, interval, against.as_deref()),
        Action::Diff { before, after } => check::diff(&context, &before, after.as_deref()),
        Action::Route { source, destination, interval } => {
            route::route(&context, &source, &destination, interval)
        }
        Action::Port { device, port, change } => port::port(&context, &device, port, change),
        Action::Sm { sweep } => manager::managers(&context, sweep),
        Action::TopologyConf => inventory::topology_conf(&context),
    }
}

fn failed(error: fabric::Error) -> Error {
    match error {
        fabric::Error::Input(_) => Error::usage(error),
        _ => Error::failed(error),
    }
}
