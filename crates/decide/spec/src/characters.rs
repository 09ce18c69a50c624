//! Characters that web pages and input methods put in place of ASCII.

use crate::fault::Fault;

/// What a pasted character is, and the ASCII that was meant, if any.
fn lookalike(c: char) -> Option<(&'static str, Option<char>)> {
    Some(match c {
        '“' | '”' | '„' | '‟' | '«' | '»' | '″' => ("a curly quote", Some('"')),
        '‘' | '’' | '‚' | '‛' => ("a curly quote", Some('\'')),
        '–' => ("an en dash", Some('-')),
        '\u{2010}'..='\u{2015}' | '−' => ("a typographic dash", Some('-')),
        '\u{a0}' | '\u{202f}' => ("a no-break space", Some(' ')),
        '\u{3000}' => ("a full-width space", Some(' ')),
        '\u{2000}'..='\u{200a}' => ("a typographic space", Some(' ')),
        '\u{ad}' | '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => ("an invisible character", None),
        '、' => ("an ideographic comma", Some(',')),
        '！'..='～' => ("a full-width character", char::from_u32(u32::from(c) - 0xfee0)),
        _ => return None,
    })
}

pub fn is_pasted(c: char) -> bool {
    lookalike(c).is_some()
}

/// The fault for `c` at byte `at` of the file, if `c` is a pasted character.
pub fn pasted_fault(c: char, at: usize) -> Option<Fault> {
    let (what, meant) = lookalike(c)?;
    let help = match meant {
        None => "delete it".to_owned(),
        Some(' ') => "delete it, or type a plain space".to_owned(),
        Some(plain) => format!("type a plain {plain} instead"),
    };
    let message = format!("{what} (U+{:04X}) is not allowed here", u32::from(c));
    Some(Fault::new(&(at..at + c.len_utf8()), message, help))
}
