//! What is wrong and at which bytes. Lines and columns are worked out only for a report.

use std::ops::Range;

pub type Span = Range<usize>;

/// Checking stops here, which also bounds the work spent on suggestions.
pub const MAX_FAULTS: usize = 20;

#[derive(Debug)]
pub struct Fault {
    pub span: Span,
    pub message: String,
    pub help: String,
    /// The place that this one clashes with.
    pub other: Option<Span>,
    /// The line may hold a secret, so the report leaves it out.
    pub concealed: bool,
}

impl Fault {
    pub fn new(span: &Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into(), help: help.into(), other: None, concealed: false }
    }

    pub fn concealed(self) -> Self {
        Self { concealed: true, ..self }
    }

    pub fn against(self, other: &Span) -> Self {
        Self { other: Some(other.clone()), ..self }
    }
}

#[derive(Debug, Default)]
pub struct Faults(Vec<Fault>);

impl Faults {
    /// Gives the value, or notes why there is none so that independent checks can go on.
    pub fn keep<T>(&mut self, result: Result<T, impl Into<Faults>>) -> Option<T> {
        result.map_err(|faults| self.0.extend(faults.into().0)).ok()
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }

    pub fn moved(mut self, to: impl Fn(&Span) -> Span) -> Self {
        for fault in &mut self.0 {
            (fault.span, fault.other) = (to(&fault.span), fault.other.as_ref().map(&to));
        }
        self
    }

    pub fn in_file_order(mut self) -> Vec<Fault> {
        self.0.sort_by_key(|fault| fault.span.start);
        self.0.truncate(MAX_FAULTS);
        self.0
    }
}

impl From<Fault> for Faults {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

/// Like `collect`, but goes on after a failure.
pub fn gather<T, E: Into<Faults>>(results: impl IntoIterator<Item = Result<T, E>>) -> Result<Vec<T>, Faults> {
    let mut faults = Faults::default();
    let mut values = Vec::new();
    for result in results {
        values.extend(faults.keep(result));
        if faults.0.len() >= MAX_FAULTS {
            break;
        }
    }
    faults.into_result().map(|()| values)
}

/// Text from the file, in backticks and cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(70) {
        Some((cut, _)) => format!("`{}...`", &text[..cut]),
        None => format!("`{text}`"),
    }
}
