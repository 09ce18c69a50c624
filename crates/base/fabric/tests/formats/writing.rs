use fabric::{
    Topology,
    formats::{dot, dump, parse_dump, svg},
    plain_text,
    slurm_tree::slurm_tree,
};
use proptest::prelude::*;
use slurm::topology::Tree;

use crate::{MIXED, mixed, seeded, tree};

fn conf(topology: &Topology) -> String {
    slurm_tree(topology, |host| Some(host.to_owned())).to_string()
}

fn named(name: &str) -> Topology {
    let mut topology = tree(4);
    for text in ["leaf1", "leaf2", "n2"] {
        let guid = topology.find(text).unwrap().0.guid;
        topology.node_mut(guid).unwrap().description = plain_text(name);
    }
    topology
}

#[test]
fn a_dump_is_written_as_it_was_read() {
    let lines =
        |text: &str| text.lines().skip(2).map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
    assert_eq!(lines(&dump(&mixed())), lines(MIXED));
}

#[test]
fn a_name_stays_text_in_a_drawing() {
    let topology = named("<script>&amp;\" ]; x -- y \\");
    assert!(svg(&topology).contains("&lt;script&gt;&amp;amp;") && !svg(&topology).contains("<script"));
    assert!(dot(&topology).contains(r#"[label="<script>&amp;amp;\" ]; x -- y \\", shape=box]"#));
    assert_eq!(svg(&topology).matches("<path").count(), 8);
}

#[test]
fn slurm_gets_each_host_once_and_no_switch_twice() {
    let wanted = "SwitchName=new-sw Nodes=cyd\nSwitchName=old-sw Nodes=ada,bob,dee\nSwitchName=fabric Switches=new-sw,old-sw\n";
    assert_eq!(conf(&mixed()), wanted);
    let mut lame = tree(8);
    let cable = lame.cable(lame.find_port("spine1", Some(2)).unwrap()).unwrap().ends;
    cable.into_iter().for_each(|end| lame.port_mut(end).unwrap().peer = None);
    assert!(conf(&lame).ends_with("Nodes=n[7-8]\nSwitchName=spine2 Switches=leaf[1-4]\n"));
    let upper: Vec<_> =
        conf(&tree(700)).lines().filter(|line| line.contains("Switches=")).map(str::to_owned).collect();
    let wanted = [
        "SwitchName=spine1 Switches=leaf[1-18]",
        "SwitchName=spine19 Switches=leaf[19-36]",
        "SwitchName=spine37 Switches=leaf[37-39]",
        "SwitchName=core1 Switches=spine[1,19,37]",
    ];
    assert_eq!(upper, wanted);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_name_survives_a_dump_and_a_topology_conf(name in "([ -~]|[\x00-\x1f]|é|lid 7|4xSDR|\"|\\[1\\]){0,12}") {
        let topology = named(&name);
        let read = parse_dump(&dump(&topology)).unwrap();
        prop_assert_eq!(fabric::diff::diff(&topology, &read), []);
        prop_assert!(read.cables().all(|cable| cable.ports.iter().all(|port| port.lid.is_none())));
        let text = conf(&topology);
        prop_assert_eq!(Tree::parse(&text).unwrap().to_string(), text);
    }

    #[test]
    fn no_topology_conf_panics(text in "(SwitchName=[ab]|Nodes=n\\[1-|Switches=[ab,]{0,3}|[ \n\\\\#=\\]2]){0,14}") {
        if let Ok(tree) = Tree::parse(&text) {
            prop_assert!(Tree::parse(&tree.fitted(&["n1"]).0.to_string()).is_ok());
        }
    }
}
