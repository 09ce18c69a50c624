//! From text to lines of `Key=Value`: comments, escapes, continuation and quotes.

use std::sync::Arc;

use super::{Dialect, Setting, Stray};
use crate::{Error, Place, error::excerpt};

/// One line and those that continue it, without comments and escapes.
pub(super) struct Line {
    text: String,
    first: Place,
    /// Where in `text` each further line of the file starts.
    joints: Vec<usize>,
}

pub(super) fn lines(file: Arc<str>, text: &str) -> impl Iterator<Item = Line> {
    let mut rest = text.trim_start_matches('\u{feff}').lines().enumerate();
    std::iter::from_fn(move || {
        let (index, mut raw) = rest.next()?;
        let first = Place { file: file.clone(), line: index + 1 };
        let mut line = Line { text: String::new(), first, joints: Vec::new() };
        while unescape(raw, &mut line.text) {
            line.joints.push(line.text.len());
            let Some((_, next)) = rest.next() else { break };
            raw = next;
        }
        Some(line)
    })
}

/// Appends what counts of one line, and says whether the next continues it.
fn unescape(raw: &str, text: &mut String) -> bool {
    let mut chars = raw.chars();
    while let Some(next) = chars.next() {
        match next {
            '#' => break,
            '\\' => {
                let after = chars.as_str();
                let visible = after.trim_start_matches(is_blank);
                if visible.is_empty() || (visible.starts_with('#') && visible.len() < after.len()) {
                    return true;
                }
                text.extend(chars.next());
            }
            _ => text.push(next),
        }
    }
    false
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

impl Line {
    pub fn place(&self) -> &Place {
        &self.first
    }

    /// The path, if this is an `Include` line.
    pub fn included(&self) -> Option<&str> {
        let (word, path) = self.text.trim_matches(is_blank).split_once(is_blank)?;
        word.eq_ignore_ascii_case("include").then(|| path.trim_matches(is_blank))
    }

    /// Parts it at each backslash that has nothing to continue it, and notes those in `strays`.
    pub fn cut_at_strays(self, dialect: Dialect, strays: &mut Vec<Stray>) -> Vec<Line> {
        let place = |further: usize| Place { file: self.first.file.clone(), line: self.first.line + further };
        let mut pieces = Vec::new();
        let mut piece = Line { text: String::new(), first: place(0), joints: Vec::new() };
        let ends = self.joints.iter().copied().chain([self.text.len()]);
        let starts = [0].into_iter().chain(self.joints.iter().copied());
        for (index, text) in starts.zip(ends).map(|(start, end)| &self.text[start..end]).enumerate() {
            let glues = !piece.text.ends_with(is_blank) && !text.starts_with(is_blank);
            if index == 0 {
                // Nothing stands above the first line.
            } else if index == self.joints.len() && text.chars().all(is_blank) {
                strays.push(Stray { place: place(index - 1), swallows: None, glues: false });
            } else if piece.is_ended_by(text, dialect) && !(glues && piece.text.ends_with(',')) {
                let swallows = text.split(is_blank).find(|word| !word.is_empty()).map(str::to_owned);
                strays.push(Stray { place: place(index - 1), swallows, glues });
                let next = Line { text: String::new(), first: place(index), joints: Vec::new() };
                pieces.push(std::mem::replace(&mut piece, next));
            } else {
                piece.joints.push(piece.text.len());
            }
            piece.text += text;
        }
        pieces.push(piece);
        pieces
    }

    fn is_ended_by(&self, next: &str, dialect: Dialect) -> bool {
        let Some((first, _)) = split_key(self.text.trim_start_matches(is_blank)) else { return false };
        match split_key(next.trim_start_matches(is_blank)) {
            Some((key, _)) => dialect.opens_line(first, &self.text, key),
            None => next.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("include")),
        }
    }

    /// Adds the pairs to `settings`, numbered by their place there. Those before a fault stay.
    pub fn read_into(&self, settings: &mut Vec<Arc<Setting>>) -> Result<(), Error> {
        let first_index = settings.len();
        let mut rest = self.text.trim_start_matches(is_blank);
        while !rest.is_empty() {
            let offset = self.text.len() - rest.len();
            let line = self.first.line + self.joints.partition_point(|&joint| joint <= offset);
            let place = Place { file: self.first.file.clone(), line };
            if let Some(space) = rest.split(is_blank).next().and_then(pasted_space) {
                let code = u32::from(space);
                return Err(Error::at(&place, format!("Slurm does not take U+{code:04X} for a space"))
                    .advising("retype it"));
            }
            let Some((key, after_key)) = split_key(rest) else {
                return Err(not_a_pair(&place, rest, settings[first_index..].last().map(Arc::as_ref)));
            };
            if after_key.is_empty() {
                return Err(
                    Error::at(&place, format!("{key} has no value")).advising("give it one or remove it")
                );
            }
            let (value, after_value) = split_value(after_key);
            let index = settings.len();
            settings.push(Arc::new(Setting { key: key.to_owned(), value: value.to_owned(), place, index }));
            rest = after_value.trim_start_matches(is_blank);
        }
        Ok(())
    }
}

/// A no-break or wide space from a web page, which glues two pairs into one unquoted value.
fn pasted_space(word: &str) -> Option<char> {
    let mut before_quote = word.chars().take_while(|&c| c != '"');
    before_quote.find(|c| c.is_whitespace())
}

fn split_key(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '.'))?;
    let value = text[end..].trim_start_matches(is_blank).strip_prefix('=')?;
    (end > 0).then(|| (&text[..end], value.trim_start_matches(is_blank)))
}

/// Quotes count only around a whole value.
fn split_value(text: &str) -> (&str, &str) {
    text.strip_prefix('"')
        .and_then(|inner| inner.split_once('"'))
        .filter(|(_, after)| after.is_empty() || after.starts_with(is_blank))
        .unwrap_or_else(|| text.split_once(is_blank).unwrap_or((text, "")))
}

fn not_a_pair(place: &Place, text: &str, previous: Option<&Setting>) -> Error {
    // What follows a key may be part of a password, so it is never repeated.
    match previous {
        Some(Setting { key, .. }) => {
            Error::at(place, format!("the text after the value of {key} is not Key=Value"))
                .advising("a value with spaces needs quotes")
        }
        None => {
            let word = text.split(|c| is_blank(c) || matches!(c, '=' | ':')).next().unwrap_or_default();
            Error::at(place, format!("expected Key=Value, not {}", excerpt(word)))
                .advising("a comment starts with #")
        }
    }
}
