//! Sizes in bytes, as people write and read them.

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadSize {
    #[error("a size needs a unit, as in \"512M\" or \"2G\"")]
    NoUnit,
    #[error("a size is a number and one of the units K, M, G, T and P, as in \"1.5T\"")]
    Malformed,
    #[error("this size is too large")]
    TooLarge,
}

/// Bytes in "2G", "1.5T", "384GiB" or "2 GB". Every unit is binary; part of a byte is dropped.
pub fn parse(text: &str) -> Result<u64, BadSize> {
    let text = text.trim_matches(' ');
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.is_empty() || fraction.is_empty() || fraction.contains('.') || fraction.len() > 18 {
        return Err(BadSize::Malformed);
    }
    let shift = match unit.trim_start_matches(' ').to_ascii_lowercase().as_str() {
        "" => return Err(BadSize::NoUnit),
        "b" => 0,
        "k" | "kb" | "ki" | "kib" => 10,
        "m" | "mb" | "mi" | "mib" => 20,
        "g" | "gb" | "gi" | "gib" => 30,
        "t" | "tb" | "ti" | "tib" => 40,
        "p" | "pb" | "pi" | "pib" => 50,
        _ => return Err(BadSize::Malformed),
    };
    let scaled =
        |digits: &str| digits.parse::<u64>().map(|n| u128::from(n) << shift).or(Err(BadSize::TooLarge));
    let bytes = scaled(whole)? + scaled(fraction)? / 10_u128.pow(fraction.len() as u32);
    bytes.try_into().or(Err(BadSize::TooLarge))
}

/// In binary units, to three digits or so.
pub fn in_words(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(5);
    let figure = format!("{:.2}", bytes as f64 / (1u64 << (10 * power)) as f64);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power as usize];
    format!("{} {unit}", figure.trim_end_matches('0').trim_end_matches('.'))
}

/// Exactly, as the cluster file and Slurm's commands take it: `2G` or `1536M`.
pub fn of_mebibytes(mib: u64) -> String {
    if mib.is_multiple_of(1024) { format!("{}G", mib / 1024) } else { format!("{mib}M") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_and_need_a_unit() {
        for (text, bytes) in [
            ("2G", Ok(2 << 30)),
            ("2 GB", Ok(2 << 30)),
            ("1.5T", Ok(3 << 39)),
            ("384GiB", Ok(384 << 30)),
            ("512m", Ok(512 << 20)),
            ("2048", Err(BadSize::NoUnit)),
            ("1,5G", Err(BadSize::Malformed)),
            ("-1G", Err(BadSize::Malformed)),
            ("", Err(BadSize::Malformed)),
            ("16384P", Err(BadSize::TooLarge)),
        ] {
            assert_eq!(parse(text), bytes, "{text}");
        }
    }

    #[test]
    fn sizes_are_short() {
        assert_eq!([0, 100 << 20, 3 << 39].map(in_words), ["0 B", "100 MiB", "1.5 TiB"]);
        assert_eq!([1536, 2048].map(of_mebibytes), ["1536M", "2G"]);
    }
}
