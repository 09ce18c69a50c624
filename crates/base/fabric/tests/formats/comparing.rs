use fabric::{Topology, diff::diff, formats::parse_dump};

use crate::{MIXED, mixed, tree};

fn lines(before: &Topology, after: &Topology) -> Vec<String> {
    diff(before, after)
        .iter()
        .map(|one| format!("{} {} {}", one.change.name(), one.what, one.message))
        .collect()
}

type Socket = (&'static str, u8);

/// Each cable is pulled at its first end, and goes into the second.
fn replugged(moves: &[(Socket, Socket)]) -> Vec<String> {
    let (before, mut after) = (tree(8), tree(8));
    let end = |(name, port)| before.find_port(name, Some(port)).unwrap();
    moves.iter().for_each(|&(from, _)| after.port_mut(end(from)).unwrap().peer = None);
    moves.iter().for_each(|&(from, to)| after.connect(before.peer(end(from)).unwrap(), end(to)));
    lines(&before, &after)
}

#[test]
fn lids_names_and_order_are_no_difference() {
    let text = MIXED.replace("lid 1", "lid 91").replace("bob", "robert");
    let reversed: Vec<_> = text.split("\n\n").collect::<Vec<_>>().into_iter().rev().collect();
    assert_eq!(lines(&mixed(), &parse_dump(&reversed.join("\n\n")).unwrap()), [""; 0]);
}

#[test]
fn swapped_cables_are_two_moves() {
    let wanted = [
        "moved cable n1 mlx5_0 port 1: from leaf1 port 1 to leaf2 port 1",
        "moved cable n3 mlx5_0 port 1: from leaf2 port 1 to leaf1 port 1",
    ];
    assert_eq!(replugged(&[(("leaf1", 1), ("leaf2", 1)), (("leaf2", 1), ("leaf1", 1))]), wanted);
    assert_eq!(
        replugged(&[(("spine1", 2), ("spine2", 9))]),
        ["moved cable leaf2 port 19: from spine1 port 2 to spine2 port 9"]
    );
}

#[test]
fn a_new_switch_in_an_old_ones_place_is_one_difference() {
    let after = parse_dump(&MIXED.replace("2c90200000100", "2c90200000900")).unwrap();
    let [only] = &lines(&mixed(), &after)[..] else { panic!("{:?}", lines(&mixed(), &after)) };
    assert!(only.starts_with("replaced switch") && only.contains("0x0002c90200000900"));
}

#[test]
fn a_new_device_does_not_hide_that_its_cable_is_degraded() {
    let (old_switch, new_switch, bob) = ("2c90200000100", "2c90200000200", "2c90300000020");
    for (replaced, rate, wanted) in
        [(&[bob][..], "4xQDR", 1), (&[old_switch], "4xQDR", 1), (&[old_switch, new_switch], "4xFDR\n", 3)]
    {
        let renew = |text: String, guid: &&str| text.replace(guid, &guid.replace("000", "009"));
        let slower = MIXED.replace(rate, &rate.replace("4x", "1x"));
        let told = lines(&mixed(), &parse_dump(&replaced.iter().fold(slower, renew)).unwrap());
        let count = |start| told.iter().filter(|line| line.starts_with(start)).count();
        assert_eq!([count("degraded cable"), count("replaced")], [wanted, replaced.len()], "{told:#?}");
    }
}
