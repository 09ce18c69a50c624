use model::{FoundFolder, GroupEntry, Mount, Permissions, VolumeGroup};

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
        with_volume(0, &[12]).site().warnings,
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
            "/data 10.0.0.0/24(rw,sync,no_subtree_check,root_squash)\n",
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
    scene.node("head").topics.insert("volume data".into());
    scene.node("head").mounts.push(Mount {
        source: "/dev/mapper/vg-data".into(),
        path: "/data".into(),
        kind: "ext4".into(),
    });
    assert!(scene.plan(0).spared.contains(&"volume data".to_owned()));
    assert_has(&scene.resources(0), &[",mountpoint)"]);
}
