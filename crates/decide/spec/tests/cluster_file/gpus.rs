use proptest::prelude::*;
use spec::{Error, GpuGroup};

use crate::{EVERY_KEY, assert_faults, cluster, edited, parse, replaced, seeded};

const WRITTEN: &str = "\"a100:2,v100:1\"";

fn gpus(value: &str) -> Result<Vec<GpuGroup>, Error> {
    Ok(parse(&replaced(EVERY_KEY, WRITTEN, value))?.nodes[3].gpus.as_deref().unwrap().to_vec())
}

fn group(model: &str, count: u32) -> GpuGroup {
    GpuGroup { model: (!model.is_empty()).then(|| model.to_owned()), count }
}

#[test]
fn every_spelling() {
    for (value, wanted) in [
        ("4", vec![group("", 4)]),
        ("'4'", vec![group("", 4)]),
        ("0", vec![]),
        ("'0'", vec![]),
        ("'None'", vec![]),
        ("'V100:64'", vec![group("V100", 64)]),
        ("'2080ti:4'", vec![group("2080ti", 4)]),
        ("' a100_1g.5gb : 7, t4:1 '", vec![group("a100_1g.5gb", 7), group("t4", 1)]),
    ] {
        assert_eq!(gpus(value), Ok(wanted), "{value}");
    }
}

#[test]
fn gpus_alone_leave_the_rest_to_discovery() {
    let rest = "sockets = 2, cores_per_socket = 4, threads = 2, memory = \"16G\"";
    let nodes = cluster(&edited(rest, "gpus = 2")).nodes;
    assert_eq!((nodes[1].hardware, nodes[1].gpus.as_deref()), (None, Some(&[group("", 2)][..])));
    assert_eq!(nodes[0].gpus, None);
}

#[test]
fn refusals() {
    assert_faults(
        EVERY_KEY,
        &[
            (WRITTEN, "§65", "from 0 to 64"),
            (WRITTEN, "§'a:60,b:5'", "at most 64"),
            (WRITTEN, "§'a:1,b:4294967295'", "at most 64"),
            (WRITTEN, "§'GPU:v100:8'", "without Slurm's `gpu:`"),
            (WRITTEN, "§'v100'", "does not end in a count"),
            (WRITTEN, "§'8:v100'", "does not end in a count"),
            (WRITTEN, "§'v100:0'", "count above 0"),
            (WRITTEN, "§''", "count above 0"),
            (WRITTEN, "§'v100:1,2'", "each needs a model"),
            (WRITTEN, "§'v100:1,V100:1'", "listed twice"),
            (WRITTEN, "§'Tesla V100:1'", "cannot be a GPU model"),
            (WRITTEN, "§'no_consume:1'", "as a flag"),
            (WRITTEN, "'v100§：8'", "full-width"),
        ],
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_list_reads_back(models in prop::collection::btree_map("[a-f0-9][a-z0-9._-]{0,8}", 1..=16_u32, 1..=4)) {
        let parts: Vec<_> = models.iter().map(|(model, count)| format!("{model}:{count}")).collect();
        let wanted = models.iter().map(|(model, count)| group(model, *count)).collect();
        prop_assert_eq!(gpus(&format!("'{}'", parts.join(","))), Ok(wanted));
    }

    #[test]
    fn what_is_accepted_is_safe_in_a_gres(text in "(a|b|gpu|é|=| |[0-9]{1,2}|:[0-9]|:[0-9],|,){0,5}") {
        match gpus(&format!("'{text}'")) {
            Err(error) => prop_assert_eq!(error.line(), Some(42)),
            Ok(groups) => {
                let plain = |model: &String| model.chars().all(|c| c.is_ascii_alphanumeric());
                let fits = |one: &GpuGroup| one.count > 0 && one.model.as_ref().map_or(groups.len() == 1, plain);
                prop_assert!(groups.iter().all(fits) && groups.iter().map(|one| one.count).sum::<u32>() <= 64);
            }
        }
    }
}
