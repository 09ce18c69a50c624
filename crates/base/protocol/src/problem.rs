//! What went wrong, and what to do about it. Only this file knows how the two are written as one text.

use std::{fmt, ops::Deref};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const JOINT: &str = "\n  next: ";

/// In JSON it is one string, as it is printed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Problem {
    /// One line, which lines of evidence may follow.
    pub cause: String,
    pub next: Option<String>,
}

impl Problem {
    /// `Problem::from(cause)` makes one without a next step.
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { cause: cause.into(), next: Some(next.into()) }
    }

    /// Several as one, each on its own lines. The last one gives the next step.
    pub fn join(problems: impl IntoIterator<Item = Self>) -> Option<Self> {
        problems.into_iter().reduce(|earlier, later| later.map_cause(|cause| format!("{earlier}\n{cause}")))
    }

    pub fn map_cause(self, reword: impl FnOnce(String) -> String) -> Self {
        Self { cause: reword(self.cause), ..self }
    }

    /// Puts `context: ` before the cause.
    pub fn context(self, context: impl fmt::Display) -> Self {
        self.map_cause(|cause| format!("{context}: {cause}"))
    }

    /// Gives it a next step, unless it has one.
    pub fn or_next(self, next: impl Into<String>) -> Self {
        Self::new(self.cause, self.next.unwrap_or_else(|| next.into()))
    }

    /// The cause without its evidence.
    pub fn headline(&self) -> &str {
        self.cause.lines().next().unwrap_or_default()
    }
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self { cause, next: None }
    }
}

impl From<&str> for Problem {
    fn from(cause: &str) -> Self {
        cause.to_owned().into()
    }
}

impl From<&Self> for Problem {
    fn from(problem: &Self) -> Self {
        problem.clone()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.next.iter().try_for_each(|next| write!(f, "{JOINT}{next}"))
    }
}

impl std::error::Error for Problem {}

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Problem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(match text.rsplit_once(JOINT) {
            Some((cause, next)) => Self::new(cause, next),
            None => text.into(),
        })
    }
}

/// A problem that stops nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Warning {
    /// Only a warning that code has to recognise has one.
    #[serde(skip)]
    pub kind: Option<WarningKind>,
    pub problem: Problem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WarningKind {
    /// A node took its last network change back.
    NetworkReverted,
    /// New drivers wait for the next boot.
    DriversAtNextBoot,
    /// A node that left may still hold the munge key.
    KeyExposed,
}

impl Warning {
    pub fn new(kind: WarningKind, problem: impl Into<Problem>) -> Self {
        Self { kind: Some(kind), problem: problem.into() }
    }
}

impl<P: Into<Problem>> From<P> for Warning {
    fn from(problem: P) -> Self {
        Self { kind: None, problem: problem.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(f)
    }
}

/// A list that takes texts and problems as well as warnings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    pub fn push(&mut self, warning: impl Into<Warning>) {
        self.0.push(warning.into());
    }

    pub fn retain(&mut self, stays: impl FnMut(&Warning) -> bool) {
        self.0.retain(stays);
    }
}

impl<W: Into<Warning>> Extend<W> for Warnings {
    fn extend<I: IntoIterator<Item = W>>(&mut self, warnings: I) {
        self.0.extend(warnings.into_iter().map(Into::into));
    }
}

impl<W: Into<Warning>> FromIterator<W> for Warnings {
    fn from_iter<I: IntoIterator<Item = W>>(warnings: I) -> Self {
        Self(warnings.into_iter().map(Into::into).collect())
    }
}

impl Deref for Warnings {
    type Target = [Warning];

    fn deref(&self) -> &[Warning] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_holds_the_printed_text_and_gives_the_parts_back() {
        let full = Problem::new("it is off\n  no route", "switch it on");
        for (problem, text) in
            [(full, "it is off\n  no route\n  next: switch it on"), ("it is off".into(), "it is off")]
        {
            assert_eq!(json!(problem), text);
            assert_eq!(
                json!(Warnings::from_iter([Warning::new(WarningKind::KeyExposed, &problem)])),
                json!([text])
            );
            assert_eq!(serde_json::from_value::<Problem>(json!(text)).unwrap(), problem);
            assert_eq!(problem.headline(), "it is off");
        }
    }

    #[test]
    fn wrapping_keeps_the_nearer_next_step() {
        let wrap = |problem: Problem| problem.context("n1").or_next("look");
        assert_eq!(wrap(Problem::new("off", "wait")), Problem::new("n1: off", "wait"));
        assert_eq!(wrap("off".into()), Problem::new("n1: off", "look"));
    }

    #[test]
    fn joined_problems_print_one_after_the_other() {
        let joined = Problem::join([Problem::new("a", "b"), Problem::new("c", "d")]).unwrap();
        assert_eq!(joined.to_string(), "a\n  next: b\nc\n  next: d");
        assert_eq!(joined.next.unwrap(), "d");
    }
}
