use crate::parse::{Run, digits};

/// Slurm refuses a longer run in one range.
const MAX_RUN: u64 = 64 * 1024;

/// A longer number stays as written, so that it fits Slurm's integers on every platform.
const MAX_DIGITS: usize = 9;

/// Folds names into the short form that `expand` and Slurm both read, keeping their order.
///
/// Only a number at the end of a name is folded, since older releases of Slurm read no text after a `]`.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut folded = String::new();
    let mut group = Group::default();
    for name in names {
        let name = name.as_ref();
        let Some((stem, number, width)) = split_number(name) else {
            group.flush(&mut folded);
            push_piece(&mut folded, name);
            continue;
        };
        if group.stem != stem {
            group.flush(&mut folded);
            stem.clone_into(&mut group.stem);
        }
        group.add(number, width);
    }
    group.flush(&mut folded);
    folded
}

fn split_number(name: &str) -> Option<(&str, u64, usize)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = &name[stem.len()..];
    if number.len() > MAX_DIGITS {
        return None;
    }
    Some((stem, number.parse().ok()?, number.len()))
}

fn push_piece(folded: &mut String, piece: &str) {
    if !folded.is_empty() {
        folded.push(',');
    }
    folded.push_str(piece);
}

/// Neighbouring names that differ only in their last number.
#[derive(Default)]
struct Group {
    stem: String,
    runs: Vec<Run>,
}

impl Group {
    fn add(&mut self, number: u64, width: usize) {
        match self.runs.last_mut() {
            Some(run)
                if number == run.last + 1
                    && width == run.width.max(digits(number))
                    && number - run.first < MAX_RUN =>
            {
                run.last = number;
            }
            _ => self.runs.push(Run { first: number, last: number, width }),
        }
    }

    fn flush(&mut self, folded: &mut String) {
        let list = self.runs.iter().map(written).collect::<Vec<_>>().join(",");
        match self.runs[..] {
            [] => {}
            [run] if run.first == run.last => push_piece(folded, &format!("{}{list}", self.stem)),
            _ => push_piece(folded, &format!("{}[{list}]", self.stem)),
        }
        self.runs.clear();
    }
}

fn written(&Run { first, last, width }: &Run) -> String {
    if first == last { format!("{first:0width$}") } else { format!("{first:0width$}-{last:0width$}") }
}
