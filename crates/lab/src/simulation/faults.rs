//! The ways in which the simulated fabric can be broken.

use std::path::Path;

use fabric::{
    End, Node, Speed, Topology, Width,
    control::{Action, Plan},
    formats::dump_id,
    managers, tables,
};

use super::{
    net, processes,
    simulator::{Manager, Simulator},
};
use crate::{error::Error, user_dir};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Cable,
    Narrow,
    Slow,
    Errors,
    OldErrors,
    Saturated,
    Congestion,
    Traffic,
    Silent,
    Power,
    NoManager,
    NoStandby,
    SecondMaster,
    DuplicateGuid,
    DuplicateLid,
    Hole,
    Loop,
}

impl Fault {
    pub const ALL: [(Self, &str, &str); 17] = [
        (Self::Cable, "cable", "Pull a cable"),
        (Self::Narrow, "narrow", "Take a link down to 1x"),
        (Self::Slow, "slow", "Take a link down to a lower speed"),
        (Self::Errors, "errors", "Make symbol errors rise"),
        (Self::OldErrors, "old-errors", "Leave a count of symbol errors that does not rise"),
        (Self::Saturated, "saturated", "Fill the counter of symbol errors"),
        (Self::Congestion, "congestion", "Make a port wait to send"),
        (Self::Traffic, "traffic", "Load a link by half, which is no fault"),
        (Self::Silent, "silent", "Hang a device: its links stay up, and it answers nothing"),
        (Self::Power, "power", "Cut a device's power"),
        (Self::NoManager, "no-sm", "End all subnet managers"),
        (Self::NoStandby, "no-standby", "End the standby subnet manager"),
        (Self::SecondMaster, "second-sm", "Start a second master on a host"),
        (Self::DuplicateGuid, "duplicate-guid", "Give a host another's GUID"),
        (Self::DuplicateLid, "duplicate-lid", "Give a host another's LID"),
        (Self::Hole, "hole", "Take a host out of its switch's forwarding table"),
        (Self::Loop, "loop", "Have a host's switch send its packets back up"),
    ];
}

struct Scene {
    simulator: Simulator,
    topology: Topology,
    /// The port that was named, or the last host's.
    end: End,
}

/// Without a device, it hits the last host, its cable or its switch. Returns a sentence on what was done.
pub fn inject(dir: &Path, fault: Fault, device: Option<&str>, port: Option<u8>) -> Result<String, Error> {
    let simulator = Simulator::existing(&user_dir::resolve(dir)?)?;
    super::follow(dir, &simulator)?;
    let topology = fabric::discover(&mut simulator.session()?, fabric::Depth::Ports)?;
    let end = match device {
        Some(device) => topology.find_port(device, port)?,
        None => {
            let last = net::seats(&topology).last().and_then(|node| node.cabled().next());
            let (near, far) =
                last.ok_or_else(|| Error::input("no cable is left", "run `beowright lab mend`"))?;
            if matches!(fault, Fault::Silent | Fault::Power | Fault::Congestion) { far } else { near }
        }
    };
    Scene { simulator, topology, end }.inject(fault)
}

impl Scene {
    fn inject(&self, fault: Fault) -> Result<String, Error> {
        let Self { simulator, topology, end } = self;
        let (cable, name, id, port) =
            (topology.cable_label(*end), topology.name(end.guid), self.id(*end), self.port(*end));
        let symbol_errors = format!("{port} PortCounters.SymbolErrorCounter");
        let typed = |line: String, done: String| simulator.command(&[line]).map(|()| done);
        let raised = |targets: &[(String, u64)], done: String| simulator.raise(targets).map(|()| done);
        match fault {
            Fault::Cable => {
                self.far().and_then(|_| typed(format!("Unlink {port}"), format!("Pulled {cable}.")))
            }
            Fault::Narrow => self.limit(Action::Width(Width::X1)).map(|()| format!("{cable} runs at 1x.")),
            Fault::Slow => {
                let speed = topology.port(*end).and_then(|port| port.rate).map(|rate| rate.speed);
                let lower = self.far().and(match speed {
                    Some(Speed::Edr | Speed::Hdr) => Ok(Speed::Fdr),
                    Some(Speed::Ddr | Speed::Qdr) => Ok(Speed::Sdr),
                    _ => Err(Error::input(format!("ibsim cannot slow {cable} down"), "try `narrow`")),
                })?;
                self.limit(Action::Speed(lower)).map(|()| format!("{cable} runs at {lower}."))
            }
            Fault::Errors => self.far().and_then(|_| {
                raised(&[(symbol_errors, 10)], format!("Symbol errors are rising on {cable}."))
            }),
            Fault::OldErrors => self.far().and_then(|_| {
                typed(
                    format!("PerformanceSet {symbol_errors}=1234"),
                    format!("{cable} has 1234 symbol errors."),
                )
            }),
            Fault::Saturated => self.far().and_then(|_| {
                typed(format!("PerformanceSet {symbol_errors}=65535"), format!("{cable} has a full counter."))
            }),
            Fault::Congestion => self.far().and_then(|_| {
                raised(
                    &[(format!("{port} PortCounters.PortXmitWait"), 5_000_000)],
                    format!("{cable} is congested."),
                )
            }),
            Fault::Traffic => {
                let words = topology
                    .port(*end)
                    .and_then(|port| port.rate)
                    .map_or(0, |rate| rate.bytes_per_second() / 8);
                let targets = [(&port, "Xmit"), (&self.port(self.far()?), "Rcv")];
                raised(
                    &targets.map(|(port, way)| (format!("{port} PortCountersExtended.Port{way}Data"), words)),
                    format!("{cable} carries traffic."),
                )
            }
            Fault::Silent => typed(format!("Error {id} 100"), format!("{name} no longer answers.")),
            Fault::Power => typed(format!("Unlink {id}"), format!("{name} is off.")),
            Fault::NoManager => {
                self.end_managers(&Manager::ROLES).map(|()| "No subnet manager runs.".to_owned())
            }
            Fault::NoStandby => self.end_managers(&["standby"]).map(|()| "The standby has ended.".to_owned()),
            Fault::SecondMaster => self.second_master().map(|()| format!("{name} is a second master.")),
            Fault::DuplicateGuid => {
                let twin = self.twin()?;
                typed(format!("Guid {id} {}", twin.guid), format!("{name} has the GUID of {}.", twin.name()))
            }
            Fault::DuplicateLid => {
                let twin = self.twin()?;
                typed(
                    format!("Baselid {port} {}", twin.lid().unwrap_or(1)),
                    format!("{name} has the LID of {}.", twin.name()),
                )
            }
            Fault::Hole | Fault::Loop => self.misroute(fault),
        }
    }

    fn id(&self, end: End) -> String {
        format!("\"{}\"", self.topology.node(end.guid).map(dump_id).unwrap_or_default())
    }

    fn port(&self, end: End) -> String {
        format!("{}[{}]", self.id(end), end.port)
    }

    fn far(&self) -> Result<End, Error> {
        self.topology.peer(self.end).ok_or_else(|| {
            Error::input(
                format!("{} has no cable", self.topology.label(self.end)),
                "name a host, or a switch and one of its cabled ports",
            )
        })
    }

    fn host(&self) -> Result<&Node, Error> {
        let host = self.topology.node(self.end.guid).filter(|node| net::is_seat(node));
        host.ok_or_else(|| Error::input("this fault is one of a host", "name a host, or no device"))
    }

    /// Another host, by choice not our own.
    fn twin(&self) -> Result<&Node, Error> {
        let host = self.host()?;
        let twin = net::seats(&self.topology).filter(|node| node.guid != host.guid).last();
        twin.ok_or_else(|| Error::input("this fault needs two hosts", "start another fabric"))
    }

    /// At a switch's end, since on a host's, ibsim lets OpenSM's next sweep undo it.
    fn limit(&self, action: Action) -> Result<(), Error> {
        let mut ends = vec![self.end, self.far()?];
        if let Some(&end) = ends.iter().find(|end| self.topology.is_switch(end.guid)) {
            ends = vec![end];
        }
        for end in ends {
            let Some(plan) = Plan::new(&self.topology, end, action)? else { continue };
            plan.carry_out(&mut self.simulator.session()?, &self.topology)?;
        }
        Ok(())
    }

    fn end_managers(&self, roles: &[&str]) -> Result<(), Error> {
        processes::stop(&self.simulator.id, |role| roles.contains(&role))?;
        // ibsim notices a client's end only when a request for it cannot be delivered.
        managers::list(&mut self.simulator.session()?, &self.topology)?;
        Ok(())
    }

    fn second_master(&self) -> Result<(), Error> {
        let host = self.host()?;
        let present = managers::list(&mut self.simulator.session()?, &self.topology)?;
        match present.iter().find(|manager| manager.end.guid == host.guid) {
            Some(manager) if manager.is(managers::Role::Master) => {
                return Err(Error::input(format!("{} is master already", host.name()), "name another host"));
            }
            Some(_) => self.end_managers(&["standby"])?,
            None => {}
        }
        self.simulator.start_manager(Manager::Stray, host)
    }

    fn misroute(&self, fault: Fault) -> Result<String, Error> {
        let (topology, host) = (&self.topology, self.host()?);
        let lacks = |what: &str| {
            Error::input(format!("{} has no {what}", host.name()), "name another host, or start a fat tree")
        };
        let switch =
            topology.node(self.far()?.guid).filter(|node| node.is_switch()).ok_or_else(|| lacks("switch"))?;
        let uplink = || {
            switch
                .cabled()
                .find(|(_, far)| topology.is_switch(far.guid))
                .ok_or_else(|| lacks("second switch above it"))
        };
        let port = if fault == Fault::Loop { Some(uplink()?.0.port) } else { None };
        let lid = topology.lid(self.end).ok_or_else(|| lacks("LID"))?;
        tables::overwrite(&mut self.simulator.session()?, topology, switch.guid, lid, port)?;
        let what = if fault == Fault::Loop { "sends back up the packets for" } else { "has no route to" };
        Ok(format!("{} {what} {}.", switch.name(), host.name()))
    }
}
