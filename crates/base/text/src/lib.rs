//! Text on its way in from a user's file, and on its way out to a terminal or a page.

mod diff;
mod escape;
pub mod file;
pub mod size;
mod table;
pub mod words;

pub use diff::unified_diff;
pub use escape::{escape_html, escape_markup, is_control, printable, printable_line};
pub use table::{columns, table};
