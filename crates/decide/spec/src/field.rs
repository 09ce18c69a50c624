//! Typed views of the TOML tree that remember where each value was written.

use std::ops::RangeInclusive;

use text::is_control;
use toml_edit::{Item, TableLike, Value};

use crate::{
    characters::pasted_fault,
    fault::{Fault, Span, quoted},
    suggest::{choose, one_of},
};

/// A string or a key.
#[derive(Clone)]
pub struct Text<'a> {
    pub value: &'a str,
    pub span: Span,
}

impl Text<'_> {
    /// A fault in the text's form. A pasted character is the likelier cause, so it takes precedence.
    pub fn malformed(&self, message: impl Into<String>, help: impl Into<String>) -> Fault {
        self.pasted().unwrap_or_else(|| Fault::new(&self.span, message, help))
    }

    pub fn pasted(&self) -> Option<Fault> {
        self.value.char_indices().find_map(|(at, c)| pasted_fault(c, self.span_at(at).start))
    }

    /// From byte `offset` of the value on, or all of it when escapes hide where that is.
    pub fn span_at(&self, offset: usize) -> Span {
        let verbatim = self.span.len() == self.value.len() + 2;
        if verbatim { self.span.start + 1 + offset..self.span.end - 1 } else { self.span.clone() }
    }

    pub fn quoted(&self) -> String {
        quoted(self.value)
    }
}

pub struct Table<'a> {
    entries: &'a dyn TableLike,
    pub span: Span,
}

impl<'a> Table<'a> {
    pub fn root(entries: &'a dyn TableLike) -> Self {
        Self { entries, span: 0..0 }
    }

    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        let (key, item) = self.entries.get_key_value(name)?;
        let span = key.span().unwrap_or_else(|| self.span.clone());
        Some(Field { key: Text { value: key.get(), span }, item })
    }

    pub fn require(&self, name: &str, example: &str) -> Result<Field<'a>, Fault> {
        self.get(name).ok_or_else(|| {
            Fault::new(
                &self.span,
                format!("`{name}` is missing"),
                format!("add it, as in {name} = {example}"),
            )
        })
    }

    /// Reads a key that may be absent.
    pub fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Field<'a>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        self.get(name).as_ref().map(read).transpose()
    }

    /// Like `optional`, with the place of the value.
    pub fn located<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Field<'a>) -> Result<T, Fault>,
    ) -> Result<Option<(T, Span)>, Fault> {
        self.optional(name, |field| Ok((read(field)?, field.span())))
    }

    /// In written order.
    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> {
        self.entries.iter().filter_map(|(name, _)| self.get(name))
    }

    /// The fields of the table `name`; none when it is absent.
    pub fn fields_of(&self, name: &str) -> Result<Vec<Field<'a>>, Fault> {
        Ok(self.optional(name, Field::table)?.map_or_else(Vec::new, |table| table.fields().collect()))
    }
}

/// A key and its value.
pub struct Field<'a> {
    pub key: Text<'a>,
    item: &'a Item,
}

impl<'a> Field<'a> {
    /// Of the value; a table that is only implied has its key's.
    pub fn span(&self) -> Span {
        self.item.span().unwrap_or_else(|| self.key.span.clone())
    }

    pub fn is_integer(&self) -> bool {
        self.item.is_integer()
    }

    pub fn text(&self) -> Result<Text<'a>, Fault> {
        match self.item.as_value() {
            Some(value) => self.text_of(value),
            None => Err(self.wrong_type("a string", format!("write {} = \"...\"", self.key.value))),
        }
    }

    /// A string, or an array of them.
    pub fn texts(&self) -> Result<Vec<Text<'a>>, Fault> {
        match self.item.as_array() {
            Some(array) => array.iter().map(|value| self.text_of(value)).collect(),
            None => Ok(vec![self.text()?]),
        }
    }

    /// Like `text`, with any characters.
    pub fn raw_text(&self) -> Result<Text<'a>, Fault> {
        self.item.as_value().map_or_else(|| self.text(), |value| self.raw_text_of(value))
    }

    /// Like `texts`, but control characters are left for the caller to trim or refuse.
    pub fn raw_texts(&self) -> Result<Vec<Text<'a>>, Fault> {
        match self.item {
            Item::Value(Value::Array(all)) => all.iter().map(|value| self.raw_text_of(value)).collect(),
            Item::Value(value) => Ok(vec![self.raw_text_of(value)?]),
            _ => self.texts(),
        }
    }

    /// The value at the position of the name that was written.
    pub fn choice<T, const N: usize>(&self, names: [&str; N], values: [T; N]) -> Result<T, Fault> {
        let text =
            self.text().map_err(|fault| Fault { help: format!("{}, in quotes", one_of(names)), ..fault })?;
        let chosen = names.into_iter().zip(values).find(|(name, _)| *name == text.value);
        chosen.map(|(_, value)| value).ok_or_else(|| {
            text.malformed(
                format!("{} cannot be {}", self.key.quoted(), text.quoted()),
                choose(text.value, names),
            )
        })
    }

    /// With or without quotes, since TOML has dates of its own.
    pub fn date(&self) -> Result<String, Fault> {
        match self.item.as_datetime() {
            Some(date) => Ok(date.to_string()),
            None => self.text().map(|text| text.value.to_owned()),
        }
    }

    pub fn flag(&self) -> Result<bool, Fault> {
        self.item.as_bool().ok_or_else(|| self.wrong_type("a boolean", "write true or false, without quotes"))
    }

    pub fn number(&self, range: &RangeInclusive<u32>) -> Result<u32, Fault> {
        let help = || format!("write a number from {} to {}, without quotes", range.start(), range.end());
        let number = self.item.as_integer().ok_or_else(|| self.wrong_type("an integer", help()))?;
        u32::try_from(number).ok().filter(|number| range.contains(number)).ok_or_else(|| {
            Fault::new(&self.span(), format!("{} cannot be {number}", self.key.quoted()), help())
        })
    }

    pub fn table(&self) -> Result<Table<'a>, Fault> {
        let entries = self.item.as_table_like().ok_or_else(|| {
            let help = "write its keys under a header in single brackets, or as { key = value }";
            self.wrong_type("a table", help)
        })?;
        Ok(Table { entries, span: self.span() })
    }

    pub fn tables(&self) -> Result<Vec<Table<'a>>, Fault> {
        let table =
            |entries, span: Option<Span>| Table { entries, span: span.unwrap_or_else(|| self.span()) };
        let tables = match self.item {
            Item::ArrayOfTables(all) => Some(all.iter().map(|one| table(one, one.span())).collect()),
            Item::Value(Value::Array(all)) => {
                all.iter().map(|one| Some(table(one.as_inline_table()?, one.span()))).collect()
            }
            _ => None,
        };
        tables.ok_or_else(|| {
            let help = format!("start each group with [[{}]], in double brackets", self.key.value);
            self.wrong_type("an array of tables", help)
        })
    }

    /// The value as `slurm.conf` spells it.
    pub fn slurm_value(&self) -> Result<String, Fault> {
        let word = |value: &'a Value| match value {
            Value::Integer(number) => Ok(number.value().to_string()),
            Value::Boolean(yes) => Ok(if *yes.value() { "YES" } else { "NO" }.to_owned()),
            _ => self.text_of(value).map(|text| text.value.to_owned()),
        };
        match self.item {
            Item::Value(Value::Array(all)) => {
                Ok(all.iter().map(word).collect::<Result<Vec<_>, _>>()?.join(","))
            }
            Item::Value(value) => word(value),
            _ => Err(self.wrong_type("a string, integer, boolean or array", "write Option = \"value\"")),
        }
    }

    fn raw_text_of(&self, value: &'a Value) -> Result<Text<'a>, Fault> {
        let span = value.span().unwrap_or_else(|| self.span());
        let Some(text) = value.as_str() else {
            let message = format!("{} takes a string here, not {}", self.key.quoted(), a(value.type_name()));
            return Err(Fault::new(&span, message, "write one value, in quotes"));
        };
        Ok(Text { value: text, span })
    }

    /// No string with a control character gets further.
    fn text_of(&self, value: &'a Value) -> Result<Text<'a>, Fault> {
        let text = self.raw_text_of(value)?;
        match text.value.chars().find(|&c| is_control(c)) {
            None => Ok(text),
            Some(c) => {
                let what = if c == '\n' { "a newline" } else { "a control character" };
                let message = format!("{} holds {what} ({c})", self.key.quoted());
                Err(Fault::new(&text.span, message, "remove it, and keep the value on one line"))
            }
        }
    }

    fn wrong_type(&self, wanted: &str, help: impl Into<String>) -> Fault {
        let message = format!("{} must be {wanted}, not {}", self.key.quoted(), a(self.item.type_name()));
        Fault::new(&self.span(), message, help)
    }
}

fn a(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'i']) { "an" } else { "a" })
}
