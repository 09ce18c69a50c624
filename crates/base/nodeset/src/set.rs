//! Sets that join ranges and groups, such as `@compute!gpu03`. As in ClusterShell, they are read from left to right.

use std::{collections::HashMap, hash::Hash};

use crate::{Error, MAX_NAMES, expand};

/// What a term does to the set that stands before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    /// `,`
    Add,
    /// `!`
    Remove,
    /// `&`
    Intersect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand<'a> {
    /// For `expand`.
    Range(&'a str),
    /// Without its `@`.
    Group(&'a str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term<'a> {
    pub operator: Operator,
    pub operand: Operand<'a>,
    /// Byte offset of the operand in the text.
    pub offset: usize,
}

/// Blank text has no terms. `a,!b` is `a!b`, so that the items of a list can be joined with commas.
pub fn terms(text: &str) -> Result<Vec<Term<'_>>, Error> {
    let mut terms = Vec::new();
    if text.trim_matches(' ').is_empty() {
        return Ok(terms);
    }
    let (mut start, mut operator) = (0, Operator::Add);
    loop {
        let (end, next) = next_operator(text, start);
        let offset = end - text[start..end].trim_start_matches(' ').len();
        let word = text[offset..end].trim_end_matches(' ');
        match word.strip_prefix('@') {
            Some("") => return Err(Error::new(offset, "a group's name is missing after this `@`")),
            Some(group) => terms.push(Term { operator, operand: Operand::Group(group), offset }),
            None if !word.is_empty() => terms.push(Term { operator, operand: Operand::Range(word), offset }),
            None if operator == Operator::Add && next.is_some_and(|next| next != Operator::Add) => {}
            None => {
                let at = if operator == Operator::Add && next.is_some() { end } else { start - 1 };
                let sign =
                    if operator == Operator::Add { "comma".into() } else { format!("`{}`", &text[at..=at]) };
                return Err(Error::new(at, format!("a name is missing next to this {sign}")));
            }
        }
        let Some(next) = next else { return Ok(terms) };
        (start, operator) = (end + 1, next);
    }
}

/// The first one outside brackets, or else the end of the text.
fn next_operator(text: &str, start: usize) -> (usize, Option<Operator>) {
    let mut in_brackets = false;
    for (at, byte) in text.bytes().enumerate().skip(start) {
        match byte {
            b'[' | b']' => in_brackets = byte == b'[',
            b',' if !in_brackets => return (at, Some(Operator::Add)),
            b'!' if !in_brackets => return (at, Some(Operator::Remove)),
            b'&' if !in_brackets => return (at, Some(Operator::Intersect)),
            _ => {}
        }
    }
    (text.len(), None)
}

/// A set in the making. Each term costs time only for its own members.
pub struct Combination<T> {
    /// Each member with its turn, to keep the written order.
    members: HashMap<T, usize>,
    turns: usize,
    is_begun: bool,
}

impl<T> Default for Combination<T> {
    fn default() -> Self {
        Self { members: HashMap::new(), turns: 0, is_begun: false }
    }
}

impl<T: Hash + Eq> Combination<T> {
    pub fn apply(&mut self, term: &Term, members: impl IntoIterator<Item = T>) -> Result<(), Error> {
        match term.operator {
            Operator::Add => {
                self.is_begun = true;
                for member in members {
                    self.turns += 1;
                    self.members.entry(member).or_insert(self.turns);
                }
            }
            _ if !self.is_begun => {
                return Err(Error::new(term.offset, "the set must start with nodes, as in @compute!gpu03"));
            }
            Operator::Remove => {
                for member in members {
                    self.members.remove(&member);
                }
            }
            Operator::Intersect => {
                let kept = members.into_iter().filter_map(|member| self.members.remove_entry(&member));
                self.members = kept.collect();
            }
        }
        Ok(())
    }

    /// Each once, in written order.
    pub fn finish(self) -> Vec<T> {
        let mut members = Vec::from_iter(self.members);
        members.sort_unstable_by_key(|(_, turn)| *turn);
        members.into_iter().map(|(member, _)| member).collect()
    }
}

/// The names of a set, where any name may occur. `group` gives a group's members, or says why it cannot.
pub fn evaluate(
    text: &str,
    mut group: impl FnMut(&str) -> Result<Vec<String>, String>,
) -> Result<Vec<String>, Error> {
    let (mut set, mut named) = (Combination::default(), 0);
    for term in terms(text)? {
        let members = match term.operand {
            Operand::Range(range) => {
                expand(range).map_err(|error| Error::new(term.offset + error.offset, error.message))?
            }
            Operand::Group(name) => group(name).map_err(|why| Error::new(term.offset, why))?,
        };
        named += members.len();
        if named > MAX_NAMES {
            let message = format!("this stands for more than {MAX_NAMES} names, which is the limit");
            return Err(Error::new(term.offset, message));
        }
        set.apply(&term, members)?;
    }
    Ok(set.finish())
}

/// Whether the text is more than a list of ranges, which Slurm could read too.
pub fn is_compound(text: &str) -> bool {
    text.contains(['@', '!', '&'])
}
