//! The text format.

use std::io::Write;

use fabric::{End, Guid};

/// The series of one name. One that ends in `_total` is a counter.
pub struct Family {
    /// Until its first step.
    head: Option<(String, String)>,
    step: Box<dyn FnMut(&mut Lines) -> bool + Send>,
}

impl Family {
    pub fn new(
        name: impl Into<String>,
        help: impl Into<String>,
        mut write: impl FnMut(&mut Lines) + Send + 'static,
    ) -> Self {
        Self::in_steps(name, help, move |lines| {
            write(lines);
            false
        })
    }

    /// `step` writes a few series, and says whether there may be more.
    pub fn in_steps(
        name: impl Into<String>,
        help: impl Into<String>,
        step: impl FnMut(&mut Lines) -> bool + Send + 'static,
    ) -> Self {
        Self { head: Some((name.into(), help.into())), step: Box::new(step) }
    }

    pub fn write_more(&mut self, lines: &mut Lines) -> bool {
        if let Some((name, help)) = self.head.take() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            lines.heading = Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
            lines.name = name;
            lines.set_subnet(None);
        }
        (self.step)(lines)
    }
}

#[derive(Default)]
pub struct Lines {
    pub text: Vec<u8>,
    name: String,
    /// Written before the family's first series.
    heading: Option<String>,
    /// What each series starts with.
    start: Vec<u8>,
}

impl Lines {
    pub fn set_subnet(&mut self, subnet: Option<&String>) {
        self.start = format!("{}{{", self.name).into_bytes();
        if let Some(subnet) = subnet {
            Series(&mut self.start).label("subnet", subnet);
        }
    }

    pub fn series(&mut self) -> Series<'_> {
        if let Some(heading) = self.heading.take() {
            self.text.extend_from_slice(heading.as_bytes());
        }
        self.text.extend_from_slice(&self.start);
        Series(&mut self.text)
    }

    /// Nothing is written for what is unknown.
    pub fn put(&mut self, labels: &[(&str, &str)], value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite()) {
            labels.iter().fold(self.series(), |series, (name, value)| series.label(name, value)).float(value);
        }
    }
}

/// A line that lacks its value. Each label ends with a comma.
pub struct Series<'a>(&'a mut Vec<u8>);

impl Series<'_> {
    #[inline]
    pub fn label(self, name: &str, value: &str) -> Self {
        if !value.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
            return self.plain(name, value.as_bytes());
        }
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        self.plain(name, escaped.replace(char::is_control, " ").as_bytes())
    }

    pub fn number(self, name: &str, value: impl itoa::Integer) -> Self {
        self.plain(name, itoa::Buffer::new().format(value).as_bytes())
    }

    #[inline]
    pub fn guid(self, name: &str, guid: Guid) -> Self {
        let mut text = *b"0x0000000000000000";
        text[2..].copy_from_slice(&hex(guid));
        self.plain(name, &text)
    }

    /// Nearly every line has these two, so they are written in one go.
    pub fn port(self, end: End) -> Self {
        let mut text = *b"guid=\"0x0000000000000000\",port=\"";
        text[8..24].copy_from_slice(&hex(end.guid));
        self.0.extend_from_slice(&text);
        self.0.extend(itoa::Buffer::new().format(end.port).bytes());
        self.0.extend_from_slice(b"\",");
        self
    }

    #[inline]
    fn plain(self, name: &str, value: &[u8]) -> Self {
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"=\"");
        self.0.extend_from_slice(value);
        self.0.extend_from_slice(b"\",");
        self
    }

    pub fn integer(mut self, value: impl itoa::Integer) {
        self.close();
        self.0.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
        self.0.push(b'\n');
    }

    pub fn float(mut self, value: impl std::fmt::Display) {
        self.close();
        let _ = writeln!(self.0, "{value}");
    }

    fn close(&mut self) {
        let has_labels = self.0.pop() == Some(b',');
        if has_labels {
            self.0.push(b'}');
        }
        self.0.push(b' ');
    }
}

fn hex(guid: Guid) -> [u8; 16] {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    let pairs = guid.0.to_be_bytes().map(|byte| [digit(byte >> 4), digit(byte & 15)]);
    std::array::from_fn(|at| pairs[at / 2][at % 2])
}
