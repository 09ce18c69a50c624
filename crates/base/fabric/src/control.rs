//! Changes to a port: first what they would do, then doing them.

use std::fmt;

use crate::{
    End, Error, Guid, Node, Physical, Port, Route, Routes, Session, Speed, Status, Topology, Width,
    mad::{
        Request, attribute,
        node_info::NodeInfo,
        port_info::{self, Capabilities, Edit},
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Enable,
    Disable,
    /// Takes the link down and lets it train again.
    Reset,
    /// The most that the port may train to.
    Width(Width),
    Speed(Speed),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enable => f.write_str("enable"),
            Self::Disable => f.write_str("disable"),
            Self::Reset => f.write_str("reset"),
            Self::Width(width) => write!(f, "allow up to {width} on"),
            Self::Speed(speed) => write!(f, "allow up to {speed} on"),
        }
    }
}

/// A change that was found safe for our own way to the fabric.
pub struct Plan {
    /// The port that is written to. For a reset, that may be the other end of the cable that was named.
    pub end: End,
    pub action: Action,
    /// The adapters that lose their last link to this side of the fabric.
    pub cut_off: Vec<Guid>,
    route: Route,
}

impl Plan {
    /// `None` where the port is as asked already.
    pub fn new(topology: &Topology, end: End, action: Action) -> Result<Option<Self>, Error> {
        let label = topology.label(end);
        if end.port == 0 {
            return Err(Error::input(
                format!("{label} is the switch's own, and has no cable"),
                "name a port from 1 on",
            ));
        }
        let unseen =
            || Error::failed(format!("{label} was not seen from here"), "name the other end of its cable");
        let status = topology.status(end).ok_or_else(unseen)?;
        let is_disabled = status.physical == Physical::Disabled;
        match action {
            Action::Enable if !is_disabled => Ok(None),
            Action::Disable if is_disabled => Ok(None),
            Action::Reset if is_disabled => {
                Err(Error::input(format!("{label} is disabled"), "enable it instead"))
            }
            Action::Disable | Action::Reset
                if topology.peer(end).is_some() || topology.origin == Some(end) =>
            {
                Self::cutting(topology, end, action).map(Some)
            }
            _ => {
                check_support(&label, status, action)?;
                let route = Routes::new(topology, None).to(topology, end).ok_or_else(unseen)?;
                Ok(Some(Self { end, action, cut_off: Vec::new(), route }))
            }
        }
    }

    fn cutting(topology: &Topology, named: End, action: Action) -> Result<Self, Error> {
        let (far, routes) = (topology.peer(named).unwrap_or(named), Routes::new(topology, Some(named)));
        let is_reached =
            |node: &&Node| node.addressable_ports().any(|(end, _)| routes.to(topology, end).is_some());
        let (kept, lost): (Vec<_>, Vec<_>) =
            topology.nodes().iter().filter(|node| node.is_in_a_machine()).partition(is_reached);
        if topology.origin.is_some_and(|origin| [named, far].contains(&origin)) || lost.len() > kept.len() {
            return Err(Error::input(
                format!(
                    "{} is this machine's only path to the fabric, so nothing was changed",
                    topology.cable_label(named)
                ),
                "run the command on a machine beyond that cable",
            ));
        }
        let ends = if action == Action::Reset { [named, far] } else { [named; 2] };
        let (end, route) =
            ends.into_iter().find_map(|end| Some((end, routes.to(topology, end)?))).ok_or_else(|| {
                Error::input(
                    format!(
                        "the only path to {} is its own cable, so it could never be enabled again from here",
                        topology.label(named)
                    ),
                    format!(
                        "disable the other end, {}: `beowright fabric port {} {} disable`",
                        topology.label(far),
                        far.guid,
                        far.port
                    ),
                )
            })?;
        Ok(Self { end, action, cut_off: lost.iter().map(|node| node.guid).collect(), route })
    }

    /// Returns the port as it is afterwards.
    pub fn carry_out(&self, session: &mut Session, topology: &Topology) -> Result<Port, Error> {
        let (end, is_switch) = (self.end, topology.is_switch(self.end.guid));
        let mut ask = |request| {
            session.ask(request)?.map_err(|failure| {
                Error::failed(
                    format!("cannot {} {}: {failure}", self.action, topology.label(end)),
                    "see how the port is now with `beowright fabric port`; if the subnet has an M_Key, give it with --m-key-file",
                )
            })
        };
        let read = |attribute, port: u8| Request::directed(&self.route, attribute, port.into());
        // A directed route leads to whatever is there now, and the user may have taken a while to agree.
        if NodeInfo::read(&ask(read(attribute::NODE_INFO, 0))?).is_none_or(|info| info.guid != end.guid) {
            return Err(Error::failed(
                "the cabling has changed meanwhile, so nothing was changed",
                "run the command again",
            ));
        }
        let capabilities =
            Capabilities::read(&ask(read(attribute::PORT_INFO, if is_switch { 0 } else { end.port }))?);
        let whole = Request::directed(&self.route, attribute::PORT_INFO, capabilities.modifier(end.port));
        let mut edit = Edit::of(ask(whole.clone())?, capabilities);
        match self.action {
            Action::Enable | Action::Reset => edit.physical(Physical::Polling),
            Action::Disable => edit.physical(Physical::Disabled),
            Action::Width(most) => edit.width(most),
            Action::Speed(most) => edit.speed(most, capabilities),
        }
        let mut mellanox = None;
        if let Action::Speed(most) = self.action
            && topology.node(end.guid).is_some_and(port_info::has_mellanox_info)
        {
            let request = read(attribute::MELLANOX_PORT_INFO, end.port);
            let present = ask(request.clone())?;
            let changed = port_info::mellanox_up_to(present, most).map(|data| ask(request.setting(&data)));
            mellanox = Some(changed.transpose()?.unwrap_or(present));
        }
        let mut port = topology.port(end).cloned().unwrap_or_default();
        port_info::read(&ask(whole.setting(&edit.0))?, capabilities, !is_switch, &mut port);
        mellanox.inspect(|data| port_info::read_mellanox(data, &mut port));
        Ok(port)
    }
}

fn check_support(label: &str, status: &Status, action: Action) -> Result<(), Error> {
    let lacks = |what: String, supported: Vec<String>| {
        Err(Error::input(
            format!("{label} does not support {what}"),
            format!("choose among {}", supported.join(", ")),
        ))
    };
    let (widths, speeds) = (status.widths_supported, status.speeds_supported);
    match action {
        Action::Width(width) if !widths.contains(width) => {
            lacks(width.to_string(), widths.iter().map(|width| width.to_string()).collect())
        }
        // FDR10 is QDR with another line code, and is known only where the link runs at one of them.
        Action::Speed(speed) if !speeds.contains(if speed == Speed::Fdr10 { Speed::Qdr } else { speed }) => {
            lacks(speed.to_string(), speeds.iter().map(|speed| speed.to_string()).collect())
        }
        Action::Speed(speed) if speed < Speed::Xdr && status.speeds_enabled.contains(Speed::Xdr) => {
            Err(Error::input(
                format!("{label} has XDR enabled, and Beowright cannot turn that off"),
                "use the switch's own interface, or mlxlink",
            ))
        }
        _ => Ok(()),
    }
}
