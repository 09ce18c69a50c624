//! Lists of generic resources, as Slurm's commands print them.

/// The GPUs of all models in `gpu:v100:8(S:0-1),mps:100`, `gpu:(null):2(IDX:0,3)` or `gres/gpu=2`.
pub(crate) fn gpus_in(list: &str) -> u32 {
    let outside_brackets: String =
        list.split('(').map(|part| part.split_once(')').map_or(part, |(_, after)| after)).collect();
    let count = |entry: &str| {
        let mut words = entry.split([':', '=', '/']).skip_while(|word| *word == "gres");
        (words.next() == Some("gpu")).then(|| words.last().and_then(|last| last.parse().ok()).unwrap_or(1))
    };
    outside_brackets.split(',').filter_map(count).fold(0, u32::saturating_add)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_releases_spelling_is_counted() {
        for (list, gpus) in [
            ("gpu:a100:2(S:0,1),gpu:v100:1(S:0),mps:100", 3),
            ("gpu:(null):2(IDX:0,3)", 2),
            ("gpu:v100:0(IDX:N/A)", 0),
            ("gres:gpu:4", 4),
            ("gres/gpu:v100=2", 2),
            ("gres/gpu:v100", 1),
            ("gres/gpumem=9", 0),
            ("(null)", 0),
            ("N/A", 0),
        ] {
            assert_eq!(super::gpus_in(list), gpus, "{list}");
        }
    }
}
