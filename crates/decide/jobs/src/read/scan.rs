//! Finds a line's separators and its end, 64 bytes at a time.

use wide::u8x16;

const WIDTH: usize = 64;

/// Fills `ends` with the offset of each separator in the first line, then that of the line's end.
#[inline]
pub fn cell_ends(text: &[u8], separator: u8, ends: &mut Vec<usize>) {
    ends.clear();
    let mut offset = 0;
    loop {
        let rest = &text[offset..];
        let (mut separators, newlines) = match rest.first_chunk() {
            Some(chunk) => masks(chunk, separator),
            None => {
                let mut padded = [b'\n'; WIDTH];
                padded[..rest.len()].copy_from_slice(rest);
                masks(&padded, separator)
            }
        };
        // The bits up to the first newline's, or all.
        let in_line = newlines ^ newlines.wrapping_sub(1);
        separators = (separators | newlines) & in_line;
        ends.extend((0..separators.count_ones()).map(|_| {
            let position = separators.trailing_zeros() as usize;
            separators &= separators.wrapping_sub(1);
            offset + position
        }));
        if newlines != 0 {
            return;
        }
        offset += WIDTH;
    }
}

/// One bit for each byte: the separators, and the newlines.
#[inline]
fn masks(chunk: &[u8; WIDTH], separator: u8) -> (u64, u64) {
    let (mut separators, mut newlines) = (0, 0);
    for (number, lanes) in chunk.as_chunks::<16>().0.iter().enumerate() {
        let bits =
            |byte| u64::from(u8x16::new(*lanes).simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * number);
        separators |= bits(separator);
        newlines |= bits(b'\n');
    }
    (separators, newlines)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn finds_what_a_plain_loop_finds(line in "[ab|]{0,200}", rest in "(\n[a|\n]{0,80})?") {
            let mut ends = Vec::new();
            cell_ends(format!("{line}{rest}").as_bytes(), b'|', &mut ends);
            let expected: Vec<_> = line.match_indices('|').map(|(at, _)| at).chain([line.len()]).collect();
            prop_assert_eq!(ends, expected);
        }
    }
}
