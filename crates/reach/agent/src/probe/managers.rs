//! Asks the fabric for its subnet managers.

use fabric::{Access, Depth, Session, managers::Role};
use protocol::rdma::{FindManagers, FoundManager, FoundSubnets, PortName};

pub fn find(call: &FindManagers) -> Result<FoundSubnets, fabric::Error> {
    let through = |port: &PortName| Access {
        adapter: Some(port.adapter.clone()),
        port: Some(port.number),
        ..Access::default()
    };
    let ways = match &call.simulator {
        Some(_) => vec![Access { simulator: call.simulator.clone(), ..Access::default() }],
        None => call.ports.iter().map(through).collect(),
    };
    let (mut found, mut fastest) = (Vec::new(), None);
    for way in ways {
        let mut session = Session::open(&way)?;
        let topology = fabric::discover(&mut session, Depth::Ports)?;
        let ports = topology.nodes().iter().flat_map(|node| &node.ports);
        fastest = ports.filter_map(|port| Some(port.rate?.speed)).chain(fastest).max();
        for manager in fabric::managers::list(&mut session, &topology)? {
            let Some(node) = topology.node(manager.end.guid) else { continue };
            found.push(FoundManager {
                port_guid: node.port(manager.end.port).and_then(|port| port.guid).unwrap_or(node.guid).0,
                description: node.description.clone(),
                is_on_switch: node.is_switch(),
                is_master: manager.is(Role::Master),
                priority: manager.info.map(|info| info.priority),
            });
        }
    }
    found.sort();
    found.dedup();
    Ok(FoundSubnets { managers: found, fastest })
}
