//! What the standard tools print must lead to the findings of the live fabric.

use crate::harness::{Sim, assert_has, finish};

const TOOLS: [(&str, &str); 5] = [
    ("ibnetdiscover", ""),
    ("ibnetdiscover", "-p"),
    ("iblinkinfo", ""),
    ("iblinkinfo", "-l"),
    ("iblinkinfo", "--switches-only"),
];

/// With its warnings, as `2>&1` gives them.
fn save(sim: &Sim, (tool, flags): (&str, &str)) {
    let said = finish(sim.preloaded(&format!("/usr/sbin/{tool}"), flags), &[0]);
    sim.write("saved", said.err + &said.out);
}

#[test]
fn each_tools_output_shows_the_fabric_and_its_silent_device() {
    let sim = Sim::new("fat-tree");
    for tool in TOOLS {
        save(&sim, tool);
        assert_has(&sim.run("fabric diff saved", 0).out, &["No differences"]);
        assert_eq!(sim.findings("--from saved"), [""; 0], "{tool:?}");
    }
    sim.run("lab break silent node07", 0);
    for tool in TOOLS {
        save(&sim, tool);
        let findings = sim.findings("--from saved");
        assert_eq!(findings.len(), 1, "{tool:?}: {findings:?}");
        assert_has(&findings[0], &["error ib-device-silent", "leaf2 port 3"]);
    }

    sim.write("alone", include_str!("../../../base/fabric/tests/data/without-links.txt"));
    assert_has(&sim.run("fabric check --from alone", 1).out, &["no fabric was seen: gpu07"]);
    assert_has(&sim.run("fabric discover --from alone", 1).err, &["no fabric was seen"]);
    assert_eq!(sim.run("fabric topology-conf --from alone", 1).out, "");
}
