use crate::{EVERY_KEY, GPU_IB, MINIMAL, THREE_PC, cluster, source};

fn stripped(text: &str) -> (String, Vec<String>) {
    let (source, left_out) = source(text).without_unsupported().unwrap_or_else(|error| panic!("{error}"));
    (source.text().to_owned(), left_out)
}

#[test]
fn a_supported_file_stays_as_written() {
    for text in [MINIMAL, EVERY_KEY] {
        assert_eq!(stripped(text), (text.to_owned(), Vec::new()));
    }
}

#[test]
fn the_examples_parse_and_keep_their_comments() {
    let (text, left_out) = stripped(THREE_PC);
    assert_eq!((cluster(&text).nodes.len(), left_out.len()), (3, 8));
    assert!(text.starts_with("# Three desktop PCs") && text.contains("# its name on the uplink"));

    let (text, left_out) = stripped(GPU_IB);
    let cluster = cluster(&text);
    let standby = &cluster.nodes[1];
    assert!(standby.roles.login && !standby.roles.controller && !standby.roles.compute);
    assert_eq!(standby.other_addresses, [(1, [10, 10, 0, 2].into())]);
    assert_eq!(cluster.slurm.state_dir.as_deref(), Some("/srv/slurm-state"));
    assert!(left_out.contains(&"role controller of head2: a standby controller".to_owned()));
    assert!(text.contains("memory = \"384G\" }"));
}

#[test]
fn standbys_are_split_off_however_the_groups_are_written() {
    let start = "name = 'x'\nnetworks.lan.subnet = '10.0.0.0/24'\nusers.alice.account = 'a'\n";
    let inline = "nodes = [
        { names = 'h[1-3]', roles = 'controller', ssh_host = 'out[1-3]', addresses.lan = '10.0.0.[1-3]' },
        { names = 'n', roles = ['controller', 'compute'], addresses.lan = '10.0.0.4' }]";
    let headers =
        "[[nodes]]\nnames = ['h1', 'h[2-3]']\nroles = ['controller', 'monitor']\nssh_host = 'out[1-3]'
        [nodes.addresses]\nlan = '10.0.0.[1-3]'
        [[nodes]]\nnames = 'n'\nroles = ['controller', 'compute']\n[nodes.addresses]\nlan = '10.0.0.4'";
    for groups in [inline, headers] {
        let cluster = cluster(&stripped(&format!("{start}{groups}")).0);
        let roles = cluster.nodes.iter().map(|node| (node.roles.controller, node.roles.login));
        assert!(roles.eq([(true, false), (false, true), (false, true), (false, false)]));
        assert_eq!(cluster.nodes[2].ssh_host.as_deref(), Some("out3"));
        assert_eq!(cluster.nodes[2].address.octets(), [10, 0, 0, 3]);
        assert_eq!(cluster.users.len(), 1);
    }
}

#[test]
fn errors_point_into_the_file_as_written() {
    let error = source(&THREE_PC.replace("[2-3]", "[2-4]")).without_unsupported().unwrap_err();
    assert_eq!(error.line(), Some(24));
}
