use crate::{EVERY_KEY, GPU_IB, MINIMAL, THREE_PC, cluster, source};

fn stripped(text: &str) -> (String, Vec<String>) {
    let (source, left_out) = source(text).without_unsupported().unwrap_or_else(|error| panic!("{error}"));
    (source.text().to_owned(), left_out)
}

#[test]
fn a_supported_file_stays_as_written() {
    for text in [MINIMAL, EVERY_KEY, THREE_PC] {
        assert_eq!(stripped(text), (text.to_owned(), Vec::new()));
    }
}

#[test]
fn only_infiniband_and_monitoring_leave_the_gpu_example() {
    let (text, left_out) = stripped(GPU_IB);
    let names: Vec<_> = left_out.iter().filter_map(|line| line.split(':').next()).collect();
    let roles = ["role subnet-manager of head[1-2]", "role monitor of head[1-2]"];
    let keys = ["driver", "routing", "gpudirect", "qos"].map(|key| format!("infiniband.{key}"));
    assert_eq!(names[..4], keys);
    assert_eq!(names[4..], ["alerts", "networks.ib.kind", roles[0], roles[1]]);
    assert!(text.starts_with("# Eight GPU servers") && text.contains("] # first is primary"));

    let cluster = cluster(&text);
    assert_eq!(cluster.standby().map(|node| node.name.as_str()), Some("head2"));
    assert_eq!(cluster.nodes[2].gpus.as_deref().map(|gpus| gpus[0].count), Some(8));
    assert_eq!(cluster.slurm.partitions[1].cpus_per_gpu, Some(10));
    assert!(cluster.slurm.accounting.is_some() && cluster.shares[0].homes && cluster.notes.is_empty());
}

#[test]
fn roles_and_kinds_go_however_they_are_written() {
    let start = "name = 'x'\nnetworks.lan = { subnet = '10.0.0.0/24', kind = 'roce' }\n";
    let inline = "nodes = [
        { names = 'm', roles = 'monitor', addresses.lan = '10.0.0.1' },
        { names = 'n', roles = ['controller', 'monitor', 'compute'], addresses.lan = '10.0.0.2' }]";
    let headers = "[[nodes]]\nnames = ['m']\nroles = ['monitor']\n[nodes.addresses]\nlan = '10.0.0.1'
        [[nodes]]\nnames = 'n'\nroles = ['controller', 'compute', 'monitor']\naddresses.lan = '10.0.0.2'";
    for groups in [inline, headers] {
        let (text, left_out) = stripped(&format!("{start}{groups}"));
        let cluster = cluster(&text);
        let roles = cluster.nodes.iter().map(|node| (node.roles.compute, node.roles.login));
        assert!(roles.eq([(false, true), (true, false)]));
        assert_eq!(left_out.len(), 3);
    }
}

#[test]
fn errors_point_into_the_file_as_written() {
    let error = source(&THREE_PC.replace("[2-3]", "[2-4]")).without_unsupported().unwrap_err();
    assert_eq!(error.line(), Some(24));
}
