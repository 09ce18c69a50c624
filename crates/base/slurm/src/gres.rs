//! Lists of generic resources, as `slurm.conf` has them and as Slurm's commands print them.

/// One item of a node's `Gres=`.
pub struct Resource<'a> {
    pub name: &'a str,
    pub model: Option<&'a str>,
    pub count: u64,
}

pub fn resources_in(gres: &str) -> impl Iterator<Item = Resource<'_>> {
    let items = gres.split(',');
    // A socket list such as `(S:0,1)` has commas of its own.
    items.filter(|item| item.starts_with(char::is_alphabetic)).map(|item| {
        let item = item.split('(').next().unwrap_or_default();
        let mut parts: Vec<_> = item.split(':').filter(|&part| part != "no_consume").collect();
        let count = parts.get(1..).and_then(<[_]>::last).and_then(|last| gres_count(last));
        parts.truncate(parts.len() - usize::from(count.is_some()));
        let name = parts.first().copied().unwrap_or_default();
        Resource { name, model: parts.get(1).copied(), count: count.unwrap_or(1) }
    })
}

/// A count such as `4` or `40G`.
pub fn gres_count(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].to_ascii_lowercase();
    let (letter, base) = match (unit.strip_suffix("ib"), unit.strip_suffix('b')) {
        (Some(letter), _) => (letter, 1024_u64),
        (_, Some(letter)) => (letter, 1000),
        _ => (unit.as_str(), 1024),
    };
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == letter)?;
    digits.parse::<u64>().ok()?.checked_mul(base.pow(power as u32))
}

/// The N of each `/dev/nvidiaN` in the `File` of a line of `gres.conf`; `None` if it names anything else.
pub fn nvidia_minors(files: &str) -> Option<Vec<u32>> {
    let minors = files.strip_prefix("/dev/nvidia")?.replace(",/dev/nvidia", ",");
    nodeset::expand(&minors).ok()?.iter().map(|minor| minor.parse().ok()).collect()
}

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
    fn only_whole_nvidia_cards_have_minors() {
        assert_eq!(super::nvidia_minors("/dev/nvidia[0-1,4],/dev/nvidia7"), Some(vec![0, 1, 4, 7]));
        for other in ["/dev/dri/renderD128", "/dev/nvidia0,/dev/nvidia-caps/nvidia-cap12", "/dev/nvidiactl"] {
            assert_eq!(super::nvidia_minors(other), None, "{other}");
        }
    }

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
