//! The report that a user sees.

use std::{fmt, path::Path};

use annotate_snippets::{Annotation, AnnotationKind, Level, Renderer, Snippet};
use text::{is_control, printable_line};

use crate::{
    Part,
    fault::{Faults, Span},
    own::is_in_secret,
    public_key::{ends_inside_private, looks_private},
};

/// Why a file was refused. `Display` is the whole report, as plain text that is safe for a terminal.
///
/// The accessors describe the first problem.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    problems: Vec<Problem>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    file: String,
    message: String,
    help: String,
    place: Option<Excerpt>,
    other_place: Option<Excerpt>,
}

impl Error {
    /// A problem with the file as a whole.
    pub(crate) fn of_file(path: &Path, message: impl fmt::Display, help: &str) -> Self {
        let message = printable_line(&message.to_string()).into_owned();
        let (file, help) = (file_name(path), help.to_owned());
        Self { problems: vec![Problem { file, message, help, place: None, other_place: None }] }
    }

    pub(crate) fn in_text(path: &Path, text: &str, faults: impl Into<Faults>) -> Self {
        Self::in_parts(&[Part { path: path.to_owned(), text: text.to_owned() }], faults)
    }

    /// Spans count as in `Origins`.
    pub(crate) fn in_parts(parts: &[Part], faults: impl Into<Faults>) -> Self {
        let locate = |span: &Span, concealed: bool| {
            let (mut rest, mut start) = (parts, 0);
            while let [part, later @ ..] = rest {
                if later.is_empty() || span.start <= start + part.text.len() {
                    let within = span.start - start..span.end.saturating_sub(start);
                    return Some((file_name(&part.path), Excerpt::new(&part.text, &within, concealed)));
                }
                (rest, start) = (later, start + part.text.len() + 1);
            }
            None
        };
        let problems = faults.into().in_file_order().into_iter().filter_map(|fault| {
            let (file, place) = locate(&fault.span, fault.concealed)?;
            let other = fault.other.and_then(|span| locate(&span, false));
            let message = printable_line(&fault.message);
            let message = match &other {
                Some((same, other)) if *same == file => format!("{message} (see line {})", other.line),
                Some((file, other)) => format!("{message} (see {file}:{})", other.line),
                None => message.into_owned(),
            };
            let (help, other_place) =
                (printable_line(&fault.help).into_owned(), other.map(|(_, place)| place));
            Some(Problem { file, message, help, place: Some(place), other_place })
        });
        Self { problems: problems.collect() }
    }

    /// In file order.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub fn line(&self) -> Option<usize> {
        self.problems.first()?.line()
    }

    pub fn column(&self) -> Option<usize> {
        self.problems.first()?.column()
    }

    pub fn message(&self) -> &str {
        self.problems.first().map_or("", Problem::message)
    }

    pub fn help(&self) -> &str {
        self.problems.first().map_or("", Problem::help)
    }
}

impl Problem {
    /// From 1; `None` when the file could not be read at all.
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.line)
    }

    /// From 1, in characters.
    pub fn column(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.column)
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn help(&self) -> &str {
        &self.help
    }

    fn render(&self) -> String {
        let file = &self.file;
        let title = match &self.place {
            Some(place) => format!("{file}:{}:{}: {}", place.line, place.column, self.message),
            None => format!("{file}: {}", self.message),
        };
        let report = Level::ERROR
            .no_name()
            .primary_title(title)
            .elements(self.place.iter().map(|place| place.snippet(AnnotationKind::Primary)))
            .elements(self.other_place.iter().map(|place| place.snippet(AnnotationKind::Context)))
            .element(Level::HELP.message(&self.help));
        let rendered = Renderer::plain().render(&[report]);
        // A second excerpt gets a line for its file's name, which the title has given already.
        rendered.lines().filter(|line| line.trim() != ":::").collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reports: Vec<_> = self.problems.iter().map(Problem::render).collect();
        f.write_str(&reports.join("\n\n"))
    }
}

impl std::error::Error for Error {}

fn file_name(path: &Path) -> String {
    if path == Path::new("-") {
        "<stdin>".to_owned()
    } else {
        printable_line(&path.to_string_lossy()).into_owned()
    }
}

/// The part of one line around a fault.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Excerpt {
    line: usize,
    column: usize,
    shown: String,
    marked: Span,
}

impl Excerpt {
    /// Characters shown on each side of the start of a fault.
    const REACH: usize = 64;

    fn new(text: &str, span: &Span, concealed: bool) -> Self {
        // A fault at the very end belongs to the last line, not to an empty one after it.
        let text = text.strip_suffix('\n').unwrap_or(text);
        let start = (0..=span.start.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        let (earlier, later) = text.split_at(start);
        let before = earlier.rsplit('\n').next().unwrap_or("");
        let after = later.split('\n').next().unwrap_or("");
        let (line, column) = (earlier.matches('\n').count() + 1, before.chars().count() + 1);
        if concealed
            || is_in_secret(text, start)
            || crate::repositories::shows_login(&format!("{before}{after}"))
            || ends_inside_private(earlier)
            || looks_private(&format!("{before}{after}"))
        {
            let shown = "(not shown, as it may hold a secret)".to_owned();
            return Self { line, column, marked: 0..shown.len(), shown };
        }

        let hidden = (column - 1).saturating_sub(Self::REACH);
        let mut shown = if hidden > 0 { "...".to_owned() } else { String::new() };
        shown.extend(before.chars().skip(hidden).map(printable));
        let mut marked = shown.len()..shown.len();
        let mut rest = after.char_indices();
        for (at, c) in rest.by_ref().take(Self::REACH) {
            shown.push(printable(c));
            if at < span.len() {
                marked.end = shown.len();
            }
        }
        if rest.next().is_some() {
            shown.push_str("...");
        }
        Self { line, column, shown, marked }
    }

    fn snippet(&self, kind: AnnotationKind) -> Snippet<'_, Annotation<'_>> {
        Snippet::source(&self.shown).line_start(self.line).annotation(kind.span(self.marked.clone()))
    }
}

fn printable(c: char) -> char {
    match c {
        '\t' => ' ',
        _ if is_control(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}
