use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use fabric::{
    Depth, End, GapKind, Speed, Topology,
    control::{Action, Plan},
    diff::diff,
    discover,
};

use crate::stand_in::{Exchange, Fate, LIMITS, PORT_INFO, measured, session, tree};

fn assert_whole(seen: &Topology, hosts: usize) {
    assert_eq!((diff(&tree(hosts), seen), &seen.gaps[..]), (Vec::new(), &[][..]));
}

#[test]
fn the_load_stays_within_its_bounds_and_no_cable_is_probed_twice() {
    let (mut session, load) = measured(tree(700), 0, |_| Fate::Delivered);
    let seen = discover(&mut session, Depth::Ports).unwrap();
    assert_whole(&seen, 700);
    let load = load.lock().unwrap();
    assert_eq!((load.most, load.most_to_one), (LIMITS.window.into(), LIMITS.per_device.into()));
    // For each switch 39, for each host 2, for each cable 1, and 2 more for FDR10.
    let (switches, cables) = (seen.nodes().len() - 700, seen.cables().count());
    assert!(
        session.sent() as usize <= (39 * switches + 2 * 700 + 3 * cables) * 101 / 100,
        "{}",
        session.sent()
    );
}

#[test]
fn a_small_fabric_gets_no_more_at_once_than_from_opensm() {
    let (mut session, load) = measured(tree(1), 0, |_| Fate::Delivered);
    assert_whole(&discover(&mut session, Depth::Cables).unwrap(), 1);
    assert!(load.lock().unwrap().most <= 4 + session.sent() as usize / 64);
}

#[test]
fn the_first_drop_ends_the_widening_for_all_later_sweeps() {
    for room in [2, 4, 10] {
        let (mut session, load) = measured(tree(200), 0, |_| Fate::Delivered);
        load.lock().unwrap().room = Some(room);
        assert_whole(&discover(&mut session, Depth::Ports).unwrap(), 200);
        let dropped = load.lock().unwrap().dropped;
        assert!((1..=5).contains(&dropped), "{dropped} dropped with room for {room}");
        assert_whole(&discover(&mut session, Depth::Ports).unwrap(), 200);
        assert_eq!(load.lock().unwrap().dropped, dropped);
    }
}

#[test]
fn a_silent_device_narrows_the_window_only_for_a_while() {
    let mut tries = 0..=LIMITS.retries;
    let (mut session, load) = measured(tree(700), 0, move |exchange| {
        if exchange.name.starts_with("n2 ") && tries.next().is_some() { Fate::Lost } else { Fate::Delivered }
    });
    assert_eq!(discover(&mut session, Depth::Ports).unwrap().gaps.len(), 1);
    assert_whole(&discover(&mut session, Depth::Ports).unwrap(), 700);
    assert_eq!(load.lock().unwrap().most, usize::from(LIMITS.window));
}

#[test]
fn only_a_device_with_extended_speeds_is_told_that_we_know_them() {
    let mut session = session(tree(4), |exchange| {
        assert!(exchange.attribute != PORT_INFO || exchange.request[20] == 0);
        Fate::Delivered
    });
    assert_whole(&discover(&mut session, Depth::Ports).unwrap(), 4);
}

#[test]
fn late_lost_and_busy_replies_are_made_up_for() {
    let mut asked = HashSet::new();
    let mut session = session(tree(4), move |exchange| {
        let is_first_try = asked.insert(exchange.request[16..].to_vec());
        match (is_first_try, exchange.name.as_str(), exchange.attribute) {
            (true, _, 0x10) => {
                exchange.data()[..5].copy_from_slice(b"stale");
                Fate::Late
            }
            (true, "spine1", 0x11) => Fate::Lost,
            (true, "leaf2", _) => {
                exchange.data().fill(0);
                exchange.reply[5] = 1;
                Fate::Delivered
            }
            _ => Fate::Delivered,
        }
    });
    let seen = discover(&mut session, Depth::Ports).unwrap();
    assert_whole(&seen, 4);
    assert!(seen.nodes().iter().all(|node| !node.description.contains("stale")));
}

#[test]
fn a_switch_that_falls_silent_is_given_up_and_named() {
    let mut session = session(tree(4), |exchange| match (exchange.name.as_str(), exchange.attribute) {
        ("leaf2", PORT_INFO) if exchange.port > 0 => Fate::Lost,
        _ => Fate::Delivered,
    });
    let seen = discover(&mut session, Depth::Ports).unwrap();
    assert_eq!(
        seen.gaps.iter().map(|&gap| seen.describe_gap(gap)).collect::<Vec<_>>(),
        ["leaf2 answered only some requests"]
    );
    // Twice the whole fabric, and 8 of the 36 ports four times each.
    assert!(session.sent() < 2 * (140 + 8 * 4), "{}", session.sent());
}

#[test]
fn a_cable_that_is_pulled_in_mid_sweep_is_walked_around() {
    for moment in [5, 45, 60, 100] {
        let mut count = 0;
        let mut session = session(tree(4), move |Exchange { topology, .. }| {
            count += 1;
            let near = topology.find_port("leaf1", Some(19)).unwrap();
            for end in topology.peer(near).filter(|_| count == moment).into_iter().flat_map(|far| [near, far])
            {
                topology.port_mut(end).unwrap().peer = None;
            }
            Fate::Delivered
        });
        let seen = discover(&mut session, Depth::Ports).unwrap();
        assert_eq!((seen.nodes().len(), &seen.gaps[..]), (8, &[][..]), "{moment}");
    }
}

#[test]
fn the_m_key_is_sent_and_its_lack_is_named() {
    let protected = |exchange: &mut Exchange| {
        if exchange.request[24..32] == [0, 0, 0, 0, 0, 0, 0xbe, 0xef] { Fate::Delivered } else { Fate::Lost }
    };
    assert_whole(&discover(&mut measured(tree(4), 0xbeef, protected).0, Depth::Ports).unwrap(), 4);
    assert!(
        discover(&mut measured(tree(4), 0, protected).0, Depth::Ports)
            .unwrap_err()
            .to_string()
            .contains("--m-key-file")
    );
}

/// The speed that a host's cable has, by both ends, when each PortInfo has these bytes.
fn speeds(capabilities: [u8; 4], bytes: &'static [(usize, u8)], device_id: u16) -> [Speed; 2] {
    let mut fabric = tree(4);
    for guid in fabric.nodes().iter().map(|node| node.guid).collect::<Vec<_>>() {
        fabric.node_mut(guid).unwrap().device_id = device_id;
    }
    let mut session = session(fabric, move |exchange| {
        if exchange.attribute == 0xff90 {
            assert_eq!(device_id, 0xc738, "only Mellanox's devices may be asked this");
            exchange.data()[15] = 1;
        } else if exchange.attribute == PORT_INFO {
            bytes.iter().for_each(|&(at, byte)| exchange.data()[at] = byte);
            // A switch has its capabilities on port 0 only.
            if exchange.port == 0 || exchange.name.starts_with('n') {
                exchange.data()[22..24].copy_from_slice(&capabilities[..2]);
                exchange.data()[60..62].copy_from_slice(&capabilities[2..]);
            }
        }
        Fate::Delivered
    });
    let seen = discover(&mut session, Depth::Ports).unwrap();
    seen.cable(seen.find_port("n3", None).unwrap()).unwrap().ports.map(|port| port.rate.unwrap().speed)
}

#[test]
fn a_speed_field_counts_only_where_a_capability_says_that_it_exists() {
    const NDR_AND_XDR: &[(usize, u8)] = &[(62, 0x8f), (63, 0x0f), (56, 0b0010_1001)];
    assert_eq!(speeds([0, 0, 0x1c, 0], NDR_AND_XDR, 1), [Speed::Qdr; 2]);
    assert_eq!(speeds([0x40, 0, 0x1c, 0], NDR_AND_XDR, 1), [Speed::Ndr; 2]);
    assert_eq!(speeds([0xc0, 0, 0x04, 0], NDR_AND_XDR, 1), [Speed::Ndr; 2]);
    assert_eq!(speeds([0xc0, 0, 0x1c, 0], NDR_AND_XDR, 1), [Speed::Xdr; 2]);
    assert_eq!(speeds([0x40, 0, 0, 0], &[], 0xc738), [Speed::Fdr10; 2]);
}

#[test]
fn a_description_is_only_text_and_nonsense_is_a_gap() {
    let mut session = session(tree(4), |exchange| {
        match (exchange.name.as_str(), exchange.attribute) {
            ("n2 mlx5_0", 0x10) => {
                exchange.data().fill(b'x');
                exchange.data()[..9].copy_from_slice(b"\x1b[2J\n\xff\xc2\x9b\"");
            }
            ("n3 mlx5_0", 0x11) => exchange.data()[36] = 200,
            _ => {}
        }
        Fate::Delivered
    });
    let seen = discover(&mut session, Depth::Ports).unwrap();
    let wanted = format!("[2J \u{fffd} \"{}", "x".repeat(55));
    assert!(seen.nodes().iter().any(|node| node.description == wanted), "{seen:?}");
    assert_eq!(seen.gaps.iter().map(|gap| gap.kind).collect::<Vec<_>>(), [GapKind::Silent]);
}

#[test]
fn a_set_changes_one_thing_and_keeps_to_no_change_elsewhere() {
    let sets = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&sets);
    let mut session = session(tree(4), move |exchange| {
        if exchange.attribute == PORT_INFO {
            record.lock().unwrap().extend((exchange.request[3] == 2).then_some(exchange.request));
            [(22, 0x40), (51, 0x92), (62, 0x23), (63, 3)]
                .into_iter()
                .for_each(|(at, byte)| exchange.data()[at] = byte);
        }
        Fate::Delivered
    });
    let seen = discover(&mut session, Depth::Ports).unwrap();
    let end: End = seen.find_port("leaf2", Some(1)).unwrap();
    for action in [Action::Disable, Action::Speed(Speed::Ddr), Action::Speed(Speed::Fdr)] {
        Plan::new(&seen, end, action).unwrap().unwrap().carry_out(&mut session, &seen).unwrap();
    }
    let sets = sets.lock().unwrap();
    assert!(sets.iter().all(|set| set[20..24] == [0x80, 0, 0, 1]));
    // The enabled width, the state, the physical state, the enabled speed, the MTU, re-registration, extended speeds.
    let written: Vec<_> =
        sets.iter().map(|set| [29, 32, 33, 35, 36, 51, 63].map(|at| set[64 + at])).collect();
    assert_eq!(
        written,
        [
            [0, 0x70, 0x32, 0x40, 0x50, 0x12, 0],
            [0, 0x70, 0x02, 0x43, 0x50, 0x12, 30],
            [0, 0x70, 0x02, 0x47, 0x50, 0x12, 1]
        ]
    );
}
