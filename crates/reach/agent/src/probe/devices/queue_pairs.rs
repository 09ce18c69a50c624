//! Queue pairs that stay in the error state, and whose they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
};

use protocol::evidence::{Probed, StuckPairs};

use super::system::System;

/// The process, the port as `mlx5_0/1`, and the pair's number.
type Pair = (u32, String, u32);

/// A pair passes through that state when it is closed, so it must be there in two looks.
pub fn stuck(system: &System) -> Probed<Vec<StuckPairs>> {
    let look = || Ok::<_, String>(in_error(&system.stdout(&["rdma", "resource", "show", "qp"])?));
    let mut pairs = look()?;
    if !pairs.is_empty() {
        thread::sleep(system.pause);
        pairs = &pairs & &look()?;
    }
    let mut owners: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (pid, port, number) in pairs {
        owners.entry((pid, port)).or_default().push(number);
    }
    let described = |((pid, port), numbers)| {
        let file = |name: &str| system.text(&format!("proc/{pid}/{name}"));
        let job = job_in_cgroup(&file("cgroup")).or_else(|| job_in_environment(&file("environ")));
        let status = file("status");
        let uid = status
            .lines()
            .find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().next()?.parse().ok());
        StuckPairs { port, numbers, pid, program: file("comm").trim_end().to_owned(), uid, job }
    };
    Ok(owners.into_iter().map(described).collect())
}

/// The kernel's own have no process, and their drivers renew them.
fn in_error(listing: &str) -> BTreeSet<Pair> {
    let pair = |line: &str| {
        // The program's name comes last, and may be any text.
        let words: Vec<_> = line.split_whitespace().take_while(|word| *word != "comm").collect();
        let value = |key: &str| words.windows(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
        value("state").filter(|state| *state == "ERR")?;
        Some((value("pid")?.parse().ok()?, value("link")?.to_owned(), value("lqpn")?.parse().ok()?))
    };
    listing.lines().filter_map(pair).collect()
}

fn job_in_cgroup(cgroups: &str) -> Option<u64> {
    let mut slurms = cgroups.lines().filter(|line| line.contains("slurm"));
    slurms.find_map(|line| line.split('/').find_map(|part| part.strip_prefix("job_")?.parse().ok()))
}

fn job_in_environment(environment: &str) -> Option<u64> {
    environment.split('\0').find_map(|pair| pair.strip_prefix("SLURM_JOB_ID=")?.parse().ok())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_programs_name_cannot_pose_as_fields(name in "(state ERR|pid 9|comm|lqpn|é| ){0,6}") {
            let line = |state| format!("link rxe0/1 lqpn 17 rqpn 18 type RC state {state} sq-psn 0 pid 7 comm {name}");
            prop_assert_eq!(Vec::from_iter(in_error(&line("ERR"))), [(7, "rxe0/1".to_owned(), 17)]);
            prop_assert!(in_error(&line("RTS")).is_empty() && in_error(&name).is_empty());
        }
    }
}
