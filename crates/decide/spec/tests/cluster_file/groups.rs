use spec::Cluster;

use crate::{assert_faults, cluster, replaced};

const SITE: &str = r#"name = "site"
networks.lan.subnet = "10.0.0.0/24"

[[nodes]]
names = "head"
roles = ["controller", "login"]
addresses.lan = "10.0.0.1"

[[nodes]]
names = "gpu[1-3]"
group = ["gpus", "rack1"]
addresses.lan = "10.0.0.[11-13]"

[[nodes]]
names = "cpu[1-2]"
group = "rack1"
addresses.lan = "10.0.0.[21-22]"

[slurm.partitions.short]
nodes = "@long!cpu2"

[slurm.partitions.long]
nodes = ["@compute", "!gpu3"]

[slurm.partitions.gpus]
nodes = "@gpus"

[health]
ignore = ["kernel-differs:@gpus!gpu1"]
scripts.one = { run = "true", nodes = "@short&@gpus" }
"#;

fn selected(cluster: &Cluster, set: &str) -> String {
    match cluster.select(set) {
        Ok(nodes) => nodeset::fold(nodes.iter().map(|node| &node.name)),
        Err(problem) => problem.to_string(),
    }
}

#[test]
fn roles_groups_and_partitions_name_nodes() {
    let site = cluster(SITE);
    for (set, wanted) in [
        ("@login", "head"),
        ("@rack1", "gpu[1-3],cpu[1-2]"),
        ("@short", "gpu[1-2],cpu1"),
        ("@gpus!gpu2,head", "gpu[1,3],head"),
        ("@all!@compute!@monitor", "head"),
        ("@*&@partition:gpus", "gpu[1-3]"),
    ] {
        assert_eq!(selected(&site, set), wanted, "{set}");
    }
    assert_eq!(site.slurm.partitions[0].nodes, [1, 2, 4]);
    assert_eq!(site.health.silenced[0].nodes, Some([2, 3].into()));
    assert_eq!(site.health.scripts[0].nodes, Some([1, 2].into()));
    assert_eq!(selected(&cluster(SITE.split("[slurm").next().unwrap()), "@main"), "gpu[1-3],cpu[1-2]");
}

#[test]
fn a_name_with_two_meanings_is_refused_only_where_it_is_used() {
    let text = replaced(SITE, "[health]", "[slurm.partitions.rack1]\nnodes = '@rack1!@gpus'\n[health]");
    let site = cluster(&text);
    let refusal = selected(&site, "@rack1");
    assert!(refusal.contains("the group (`gpu[1-3],cpu[1-2]`) or the partition (`cpu[1-2]`)"), "{refusal}");
    assert_eq!(selected(&site, "@partition:rack1"), "cpu[1-2]");
    assert_faults(&text, &[("@short&@gpus", "@short&§@rack1", "write `@group:rack1` or `@partition:rack1`")]);
}

#[test]
fn slurm_gets_names_in_place_of_groups() {
    let site = cluster(&format!("{SITE}[slurm]\nlines = [{{ NodeSet = 'a', Nodes = '@gpus!gpu2' }}]"));
    assert_eq!(site.slurm.lines[0][1].value, "gpu[1,3]");
}

#[test]
fn a_wrong_set_is_refused_at_its_place() {
    assert_faults(
        SITE,
        &[
            ("@short&@gpus", "@short&§@gpu", "did you mean `@gpus`?"),
            ("@short&@gpus", "§@storage", "use one of @compute, @controller, @gpus"),
            ("@short&@gpus", "§@head", "without the `@`"),
            ("\"@short&@gpus", "§\"gpus", "write `@gpus`"),
            ("\"@short&@gpus", "§\"@gpus!gpu9", "unknown node `gpu9`"),
            ("\"@short&@gpus", "§\"@gpus!@rack1", "is empty"),
            ("\"@short&@gpus", "§\"@monitor", "no node has the role `monitor`"),
            ("@short&@gpus", "!§gpu1", "must start with nodes"),
            ("@short&@gpus", "@gpus§!", "a name is missing"),
            ("@long!cpu2", "§@short", "names itself"),
            ("\"@compute\"", "\"§@short\"", "in a circle: short, long, short"),
            ("\"@long!cpu2", "§\"@all", "`head` is not a compute node"),
            ("group = \"rack1\"", "group = §\"@rack1\"", "without the `@`"),
            ("group = \"rack1\"", "group = §\"rack 1\"", "cannot be a group's name"),
        ],
    );
}
