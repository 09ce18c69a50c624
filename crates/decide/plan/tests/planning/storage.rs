use plan::derived::shares::exported_clients;
use protocol::{FoundFolder, GroupEntry, Mount, Permissions, Topic, VolumeGroup};

use crate::scene::{GIB, Scene, assert_has};

const SHARE: &str = "[shares.data]\npath = \"/data\"\nserver = \"head\"\n";

fn with_volume(free: u64, volumes: &[u64]) -> Scene {
    let mut scene = Scene::new(&format!("{SHARE}lvm = {{ group = \"vg\", size = \"10G\" }}"));
    let volumes = volumes.iter().map(|size| ("data".to_owned(), size * GIB)).collect();
    scene.node("head").volume_groups =
        Some(vec![VolumeGroup { name: "vg".into(), free_bytes: free * GIB, extent_bytes: 4 << 20, volumes }]);
    scene
}

fn holding(names: &[&str]) -> FoundFolder {
    FoundFolder {
        permissions: Permissions::of("carol", 0o750),
        entries: names.iter().map(|&name| name.into()).collect(),
    }
}

#[test]
fn a_volume_needs_room_only_for_what_it_lacks_and_never_shrinks() {
    assert_eq!(
        with_volume(9, &[]).refusals(),
        ["head: the volume group vg has 9 GiB free, and the file needs 10 GiB more"]
    );
    assert_eq!(with_volume(4, &[6]).refusals(), [""; 0]);
    assert_eq!(
        with_volume(0, &[12]).warnings(),
        ["head: the volume vg/data keeps its 12 GiB, since a volume is never shrunk"]
    );
    let mut scene = with_volume(0, &[]);
    scene.node("head").volume_groups = None;
    assert_eq!(scene.refusals(), ["head: there is no volume group vg; it has none"]);
}

#[test]
fn no_mount_hides_a_file_or_another_mount() {
    let mut scene = with_volume(10, &[]);
    let mount = |source: &str| Mount { source: source.into(), path: "/data".into(), kind: "nfs4".into() };
    scene.node("head").folders.insert("/data".into(), holding(&["thesis"]));
    scene.node("n1").mounts.push(mount("nas:/data"));
    scene.node("n2").mounts.push(mount("head:/data"));
    assert_eq!(
        scene.refusals(),
        [
            "n1: nas:/data is mounted at /data already",
            "head: /data holds files (thesis), which a mount there would hide"
        ]
    );
    assert_has(&scene.resources(2), &["data.automount\", wanted: AtBoot"]);
}

#[test]
fn a_folder_with_files_keeps_what_the_file_leaves_out() {
    let mut scene = Scene::new(&format!("{SHARE}mode = \"2770\""));
    assert_has(
        &scene.resources(0),
        &[
            "owner: \"root\", group: \"root\", mode: 1528",
            "/data 10.0.0.2(rw,sync,no_subtree_check,root_squash)\n",
        ],
    );
    scene.node("head").folders.insert("/data".into(), holding(&["thesis"]));
    assert_has(&scene.resources(0), &["owner: \"carol\", group: \"carol\", mode: 1528"]);
}

#[test]
fn only_a_shares_group_must_have_one_number() {
    let file =
        |share_group| format!("{SHARE}group = \"{share_group}\"\n[users.alice]\ngroups = [\"docker\"]");
    for (share_group, refusals) in [("lab", 0), ("docker", 1)] {
        let mut scene = Scene::new(&file(share_group));
        for (node, gid) in [("n1", 998), ("n2", 997)] {
            scene.node(node).groups.push(GroupEntry {
                name: "docker".into(),
                gid,
                members: Vec::new(),
                local: true,
            });
        }
        assert_eq!((scene.refusals().len(), scene.site().groups[0].1), (refusals, 998));
    }
}

#[test]
fn homes_are_made_on_their_server_alone() {
    let mut scene = Scene::new(&format!("{SHARE}homes = true\n[users.alice]"));
    assert_has(&scene.resources(0), &["path: \"/data/alice\", is_remote: false"]);
    assert_has(&scene.resources(1), &["path: \"/data/alice\", is_remote: true"]);
    // A node that joins later gives her the home that she has elsewhere.
    scene.user("head", "alice", 2000, true);
    assert!(!scene.resources(1).contains("/data/alice"));
}

#[test]
fn leaving_lvm_out_keeps_the_volume_beneath_the_export() {
    let mut scene = Scene::new(SHARE);
    scene.node("head").topics.insert(Topic::Volume("data".into()));
    scene.node("head").mounts.push(Mount {
        source: "/dev/mapper/vg-data".into(),
        path: "/data".into(),
        kind: "ext4".into(),
    });
    assert!(scene.plan(0).spared.contains(&Topic::Volume("data".into())));
    assert_has(&scene.resources(0), &[",mountpoint)"]);
}

fn clients(scene: &Scene) -> String {
    let resources = scene.resources(0);
    let lines = resources.lines().filter_map(|line| line.strip_prefix("/data ")?.split_once('('));
    lines.map(|(client, _)| client).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_share_is_exported_to_the_nodes_and_its_guests_alone() {
    let dhcp = "interface = \"eno1\"\ndhcp = \"10.0.0.100-10.0.0.199\"";
    assert_eq!(clients(&Scene::with_network(dhcp, SHARE)), "10.0.0.1 10.0.0.2 10.0.0.3");
    let scene = Scene::new(&format!("{SHARE}guests = [\"10.0.0.[3,9]\", \"10.0.0.128/25\"]"));
    assert_eq!(clients(&scene), "10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.9 10.0.0.128/25");
}

#[test]
fn thousands_of_nodes_are_few_lines_and_no_address_more() {
    let scene = Scene::of(&format!(
        "name = 'big'\n[networks.lan]\nsubnet = '10.0.0.0/16'\n[[nodes]]\nnames = 'head'\nroles = ['controller']\n\
         addresses = {{ lan = '10.0.0.1' }}\n[[nodes]]\nnames = 'n[1-2000]'\naddresses = {{ lan = '10.0.[1-8].[1-250]' }}\n{SHARE}"
    ));
    let listed = exported_clients(&scene.resources(0));
    let covered: u32 = listed.iter().map(|block| 1 << (32 - block.prefix_len())).sum();
    assert!(listed.len() < 300, "{}", listed.len());
    assert_eq!(covered, 2001);
    assert!(scene.cluster.nodes.iter().all(|node| listed.iter().any(|block| block.contains(&node.address))));
}

#[test]
fn a_node_that_is_off_keeps_each_address_from_which_it_may_come() {
    let mut scene = Scene::new(SHARE);
    for alias in ["10.0.0.77/24", "172.17.0.1/16"] {
        scene.node("n1").addresses.push(("eno2".into(), alias.parse().unwrap()));
    }
    assert_eq!(clients(&scene), "10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.77");
    let mut roster = scene.site().roster;
    roster.members[2].address = "10.0.0.99".parse().unwrap();
    scene.roster = Some(roster);
    assert_eq!(clients(&scene), "10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.77");
    scene.facts.retain(|name, _| name.as_str() == "head");
    assert_eq!(clients(&scene), "10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.77 10.0.0.99");
}

#[test]
fn no_mount_honours_setuid_or_devices_and_none_is_restarted_for_that() {
    let scene = with_volume(10, &[]);
    let live =
        "options of /data MountLimits { path: \"/data\", limits: MountLimits { nosuid: true, nodev: true } }";
    assert_has(&scene.resources(0), &["Options=nofail,nosuid,nodev\n", live]);
    assert_has(&scene.resources(1), &["Options=hard,nofail,nosuid,nodev\n", live]);
    let restarted = scene.plan(1).items().into_iter().flat_map(|item| item.restarts);
    assert_eq!(restarted.filter(|unit| unit.ends_with("mount")).count(), 0);
}

#[test]
fn no_node_leaves_while_an_export_without_a_server_lists_it() {
    let refusals = |client: &str, is_ours: bool| {
        let before = Scene::new("[[nodes]]\nnames = \"old\"\naddresses = { lan = \"10.0.0.9\" }\n");
        let mut scene = Scene::new("[shares.data]\npath = \"/data\"\n");
        scene.roster = Some(before.site().roster);
        let content = Some(format!("/data {client}(rw)\n").into());
        let file = protocol::PathInfo::File { uid: 0, size: 1, content };
        scene.node("head").paths.0.insert("/etc/exports.d/beowright-data.exports".into(), file);
        if is_ours {
            scene.node("head").topics.insert(Topic::Export("data".into()));
        }
        scene.refusals().into_iter().filter(|cause| cause.contains("exporting")).collect::<Vec<_>>()
    };
    for client in ["10.0.0.9", "10.0.0.0/28"] {
        assert_eq!(refusals(client, true), ["old would leave, and head would go on exporting /data there"]);
    }
    assert_eq!(refusals("10.0.0.2", true), [""; 0]);
    assert_eq!(refusals("10.0.0.9", false), [""; 0]);
}

#[test]
fn a_node_that_left_while_the_server_was_away_is_taken_out_of_the_export_later() {
    let server = "[[nodes]]\nnames = \"files\"\naddresses = { lan = \"10.0.0.4\" }\n";
    let old = "[[nodes]]\nnames = \"old\"\naddresses = { lan = \"10.0.0.9\" }\n";
    let unmanaged = format!("{server}[shares.data]\npath = \"/data\"\n");
    let mut away = Scene::new(&unmanaged);
    away.roster = Some(Scene::new(&format!("{old}{unmanaged}")).site().roster);
    away.facts.remove("files");
    away.roster = Some(away.site().roster);

    let back = |export: &str| {
        let mut scene = Scene::new(&unmanaged);
        scene.roster = Some(away.site().roster);
        let file = protocol::PathInfo::File { uid: 0, size: 1, content: Some(export.into()) };
        scene.node("files").paths.0.insert("/etc/exports.d/beowright-data.exports".into(), file);
        scene.node("files").topics.insert(Topic::Export("data".into()));
        scene
    };
    let lines = |scene: &Scene| -> Vec<_> {
        scene.resources(3).lines().filter_map(|line| Some(line.strip_prefix("/data ")?.to_owned())).collect()
    };
    let listed = back("/data 10.0.0.1(rw)\n/data 10.0.0.9(rw)\n/data 10.0.0.8/30(ro)\n/data laptop(ro)\n");
    assert_eq!(listed.refusals(), [""; 0]);
    assert_eq!(
        lines(&listed),
        ["10.0.0.1(rw)", "10.0.0.8(ro)", "10.0.0.10(ro)", "10.0.0.11(ro)", "laptop(ro)"]
    );

    let mended = back("/data 10.0.0.1(rw)\n");
    assert_eq!(lines(&mended), [""; 0]);
    assert_eq!(mended.site().roster.exported_to.len(), 4);
}

#[test]
fn a_quota_needs_a_whole_file_system_that_can_count() {
    let with = |mounts: &[(&str, &str)]| {
        let mut scene = Scene::new(&format!("{SHARE}quota = \"1G\""));
        let mount = |&(path, kind): &(&str, &str)| Mount {
            source: "/dev/sdz".into(),
            path: path.into(),
            kind: kind.into(),
        };
        scene.node("head").mounts.extend(mounts.iter().map(mount));
        scene
    };
    assert_has(&with(&[]).refusals()[0], &["head: /data is not a file system of its own"]);
    assert_has(&with(&[("/big", "ext4"), ("/data", "ext4")]).refusals()[0], &["is a part of /big"]);
    assert_eq!(with(&[("/data", "btrfs")]).refusals(), ["head: /data is btrfs, and quotas need ext4 or XFS"]);
    let scene = with(&[("/data", "ext4")]);
    assert_eq!(scene.refusals(), [""; 0]);
    assert_has(
        &scene.resources(0),
        &["quota on /data", "IPAddressAllow=10.0.0.2/31", "You may store 1 GiB under /data"],
    );
    assert!(!scene.resources(1).contains("quota on") && scene.resources(1).contains("\"quota\""));
}
