//! Expands the file's ranges, within a bound on their total.

use crate::{
    fault::{Fault, Span},
    field::{Field, Text},
};

/// One name or address of a range.
pub struct Member {
    pub value: String,
    /// Of the string that it came from.
    pub span: Span,
}

impl Member {
    pub fn text(&self) -> Text<'_> {
        Text { value: &self.value, span: self.span.clone() }
    }
}

/// How many members all ranges of one kind may have together.
pub struct Budget {
    what: &'static str,
    limit: usize,
    used: usize,
}

impl Budget {
    pub fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, used: 0 }
    }

    pub fn spend(&mut self, count: usize, span: &Span) -> Result<(), Fault> {
        if count > self.limit - self.used {
            let message = format!("the file has more than {} {}, which is the limit", self.limit, self.what);
            return Err(Fault::new(span, message, "check the ranges for a digit too many"));
        }
        self.used += count;
        Ok(())
    }

    /// Never empty.
    pub fn expand(&mut self, field: &Field) -> Result<Vec<Member>, Fault> {
        let mut members = Vec::new();
        for text in field.texts()? {
            // No range holds one rightly, and only here is its column known.
            text.pasted().map_or(Ok(()), Err)?;
            let fault = |error: nodeset::Error| {
                let help = "ranges look like gpu[01-04],head and 10.0.0.[11-14]";
                Fault::new(&text.span_at(error.offset), error.message, help)
            };
            self.spend(nodeset::count(text.value).map_err(fault)?, &text.span)?;
            let values = nodeset::expand(text.value).map_err(fault)?;
            members.extend(values.into_iter().map(|value| Member { value, span: text.span.clone() }));
        }
        if members.is_empty() {
            let message = format!("{} is empty", field.key.quoted());
            return Err(Fault::new(&field.span(), message, "list at least one"));
        }
        Ok(members)
    }
}
