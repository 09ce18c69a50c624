use crate::{MINIMAL, assert_faults, cluster, replaced};

fn holders(text: &str) -> Vec<String> {
    cluster(text).copy_holders().map(|node| node.name.to_string()).collect()
}

#[test]
fn two_other_nodes_hold_copies_and_those_without_jobs_come_first() {
    assert_eq!(holders(MINIMAL), ["rympha", "ignis"]);
    let login =
        "[[nodes]]\nnames = \"door\"\nroles = [\"login\"]\naddresses = { cluster = \"192.168.0.9\" }\n";
    assert_eq!(holders(&format!("{MINIMAL}{login}")), ["door", "rympha"]);
    let two = replaced(&MINIMAL.replace("rympha,ignis", "ignis"), "[2-3]", "2");
    assert_eq!(holders(&two), ["ignis"]);
}

#[test]
fn the_file_may_choose_them_or_have_none() {
    assert_eq!(holders(&format!("{MINIMAL}[backup]\nnodes = \"@compute!rympha\"")), ["ignis"]);
    assert_eq!(holders(&format!("{MINIMAL}[backup]\nautomatic = false")), [""; 0]);
    assert_faults(
        MINIMAL,
        &[
            ("[users.alice]", "[backup]\nnodes = §\"aura\"\n[users.alice]", "is lost with it"),
            ("[users.alice]", "[backup]\nmax_size = §\"10K\"\n[users.alice]", "cannot be"),
        ],
    );
}
