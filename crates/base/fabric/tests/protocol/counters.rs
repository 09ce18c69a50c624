use std::sync::{Arc, Mutex};

use fabric::{
    Depth, Failure,
    counters::{Counter::*, Reading, Sweeper},
    discover,
};

use crate::stand_in::{Exchange, Fate, measured, session, tree};

const CLASS_PORT_INFO: u16 = 1;
const BASIC: u16 = 0x12;
const EXTENDED: u16 = 0x1d;

/// An agent with 3 symbol errors and a full data counter on its basic page, and far more on its extended one.
fn agent(exchange: &mut Exchange, capabilities: [u8; 6]) {
    let attribute = exchange.attribute;
    let data = exchange.data();
    match attribute {
        CLASS_PORT_INFO => data[2..8].copy_from_slice(&capabilities),
        BASIC => {
            (data[5], data[21], data[23], data[43]) = (3, 6, 7, 9);
            data[24..28].fill(0xff);
        }
        _ => (data[10], data[47], data[74], data[175], data[183]) = (1, 5, 2, 11, 12),
    }
}

/// Reads one switch port, then resets all its counters.
fn read(mut script: impl FnMut(&mut Exchange) -> Fate + Send + 'static) -> Reading {
    let mut session =
        session(
            tree(4),
            move |exchange| if exchange.is_for_counters { script(exchange) } else { Fate::Delivered },
        );
    let (topology, mut sweeper) = (discover(&mut session, Depth::Ports).unwrap(), Sweeper::default());
    let sweep =
        sweeper.sweep(&mut session, &topology, &[topology.find_port("leaf2", Some(2)).unwrap()]).unwrap();
    sweeper.reset(&mut session, &topology, &sweep, |_, _| true).unwrap();
    sweep.readings[0].clone()
}

/// The counters that differ between pages, the attributes that were read, and the port and select bits of each reset.
fn with(capabilities: [u8; 6]) -> ([Option<u128>; 5], Vec<u16>, Vec<Vec<u8>>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&requests);
    let reading = read(move |exchange| {
        record.lock().unwrap().push(exchange.request);
        agent(exchange, capabilities);
        Fate::Delivered
    });
    let (reads, resets): (Vec<_>, Vec<_>) =
        requests.lock().unwrap().iter().partition::<Vec<[u8; 256]>, _>(|mad| mad[3] == 1);
    let values = [SymbolError, XmitBytes, UnicastXmitPackets, XmitWait, Qp1Dropped]
        .map(|counter| reading.counters.get(counter));
    (
        values,
        reads.iter().map(|mad| mad[17].into()).collect(),
        resets.iter().map(|mad| [&mad[65..72], &mad[82..83]].concat()).collect(),
    )
}

#[test]
fn each_counter_comes_from_the_widest_place_that_the_agent_has() {
    let (values, reads, resets) = with([0; 6]);
    assert_eq!(values, [Some(3), Some(4 * 0xffff_ffff), None, None, None]);
    assert_eq!((reads, resets), (vec![CLASS_PORT_INFO, BASIC], vec![vec![2, 0xff, 0xff, 0, 0, 0, 0, 0]]));

    let (values, reads, resets) = with([0x94, 0, 0, 0, 0, 0x12]);
    assert_eq!(values, [Some(3), Some(4 << 40), None, Some(9), Some(6)]);
    assert_eq!(reads, [CLASS_PORT_INFO, BASIC, EXTENDED]);
    assert_eq!(resets, [[2, 0xff, 0xff, 0, 0, 0, 0, 3], [2, 0, 0x0f, 0, 0, 0, 0, 0]]);

    let (values, reads, resets) = with([0x92, 0, 0, 0, 0, 0x52]);
    assert_eq!(values, [Some(2 << 40), Some(4 << 40), Some(5), Some(11), Some(12)]);
    assert_eq!(reads, [CLASS_PORT_INFO, EXTENDED]);
    assert_eq!(resets[1], [2, 0, 0xff, 0, 0, 0x3f, 0xff, 0]);
}

#[test]
fn an_agent_that_refuses_what_it_announced_is_read_the_old_way() {
    let reading = read(|exchange| {
        agent(exchange, [0x02, 0, 0, 0, 0, 0x40]);
        exchange.reply[5] = if exchange.attribute == EXTENDED { 0x0c } else { 0 };
        Fate::Delivered
    });
    assert_eq!((reading.counters.get(SymbolError), reading.failure), (Some(3), None));
    assert!(reading.counters.is_saturated(XmitBytes));
}

#[test]
fn a_redirection_is_followed_once_and_remembered() {
    let mut redirected = false;
    let reading = read(move |exchange| {
        if exchange.to.queue_pair == 1 {
            assert!(!std::mem::replace(&mut redirected, true));
            exchange.reply[5] = 2;
            exchange.data()[24..40]
                .copy_from_slice(&[0, 0x30, 0, 0, 0, 1, 0xff, 0xff, 0, 0, 0, 77, 0x11, 0x22, 0x33, 0x44]);
        } else {
            let to = exchange.to;
            assert_eq!((to.lid, to.queue_pair, to.queue_key, to.service_level), (1, 77, 0x1122_3344, 3));
            agent(exchange, [0; 6]);
        }
        Fate::Delivered
    });
    assert_eq!(reading.counters.get(SymbolError), Some(3));
}

#[test]
fn endless_busy_replies_and_redirections_end_with_unknown_counters() {
    for (status, failure) in [(1, Failure::Busy), (2, Failure::Refused(2))] {
        let reading = read(move |exchange| {
            exchange.reply[5] = status;
            [29, 35, 39].into_iter().for_each(|at| exchange.data()[at] = 1);
            Fate::Delivered
        });
        assert_eq!((reading.counters.get(SymbolError), reading.failure), (None, Some(failure)));
    }
}

#[test]
fn a_limited_member_says_why_a_host_may_be_silent() {
    let (mut session, load) =
        measured(tree(4), 0, |exchange| if exchange.is_for_counters { Fate::Lost } else { Fate::Delivered });
    load.lock().unwrap().is_limited_member = true;
    let topology = discover(&mut session, Depth::Ports).unwrap();
    let sweep = Sweeper::default().sweep(&mut session, &topology, &[topology.find_port("n3", None).unwrap()]);
    assert_eq!(sweep.unwrap().readings[0].failure, Some(Failure::LimitedMember));
}
