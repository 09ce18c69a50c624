//! `sm`.

use connection::Error;
use fabric::{
    Depth,
    managers::{self, Manager, Role},
};
use protocol::Problem;
use serde_json::json;
use text::table;

use super::{Context, Done, context::completeness, figures::or_dash};
use crate::output::{self, Ending};

pub fn managers(context: &Context, sweep: bool) -> Done {
    let mut session = context.session()?;
    let topology = context.discover(&mut session, Depth::Cables)?;
    let all = context.step("subnet managers", &mut session, |session| managers::list(session, &topology))?;
    let masters: Vec<_> = all.iter().filter(|manager| manager.is(Role::Master)).collect();
    let ask = |master| {
        context.step("sweep", &mut session, |session| managers::ask_for_sweep(session, &topology, master))
    };
    let sent = masters.first().copied().filter(|_| sweep).map(ask).transpose()?;

    if context.global.json {
        let listed = |manager: &Manager| {
            let Manager { end, info } = *manager;
            json!({
                "guid": end.guid, "port": end.port, "name": topology.name(end.guid), "lid": topology.lid(end),
                "state": manager.role_name(), "priority": info.map(|info| info.priority), "activity": info.map(|info| info.activity),
            })
        };
        output::print_json(
            &json!({ "managers": all.iter().map(listed).collect::<Vec<_>>(), "swept": sent.is_some() }),
        );
    } else if !all.is_empty() {
        let rows = all.iter().map(|manager| {
            let Manager { end, info } = *manager;
            let (name, priority) =
                (topology.name(end.guid).into_owned(), or_dash(info.map(|info| info.priority)));
            [
                manager.role_name().to_owned(),
                priority,
                name,
                end.port.to_string(),
                or_dash(topology.lid(end)),
                end.guid.to_string(),
            ]
        });
        let swept = sent
            .map(|sent| format!("The master is sweeping, and has sent {sent} requests so far.\n"))
            .unwrap_or_default();
        output::print_raw(
            (table(["STATE", "PRIORITY", "NAME", "PORT", "LID", "GUID"], rows) + &swept).as_bytes(),
        );
    }
    let ending: Ending = completeness(&topology);
    match masters.len() {
        1 => Ok(ending),
        0 => Err(Error::Failed(Problem::new(
            "no subnet manager is master",
            "start one, as with `systemctl enable --now opensm`",
        ))),
        count => Err(Error::Failed(Problem::new(
            format!("{count} subnet managers are master"),
            "stop all but one",
        ))),
    }
}
