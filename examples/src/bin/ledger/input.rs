//! Reads commands from JSON Lines.

use std::io::{self, BufRead, Read};

use crate::post::Post;

const MAX_LINE: usize = 1 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The next line, or `None` at the end. Of an overlong line it keeps just enough to tell.
pub(crate) fn read_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    input.take(MAX_LINE as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > MAX_LINE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok((!line.is_empty()).then_some(line))
}

/// The line's command, `None` if it is blank, or what is wrong with it.
pub(crate) fn parse(line: &[u8]) -> Result<Option<Post>, String> {
    if line.len() > MAX_LINE {
        return Err("the line is longer than 1 MiB".into());
    }
    // UTF-16 can pass for UTF-8, with a NUL in every other byte.
    let text = str::from_utf8(line).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("the line is not UTF-8 text")?.trim_start_matches(BYTE_ORDER_MARK);
    match text.trim_start().chars().next() {
        None => return Ok(None),
        Some('{') => {}
        Some(_) => return Err("the line is not a JSON object".into()),
    }

    let mut json = serde_json::Deserializer::from_str(text.trim_end());
    let post: Post = serde_path_to_error::deserialize(&mut json).map_err(describe)?;
    json.end().map_err(describe)?;
    check_name("account", &post.account)?;
    check_name("currency", &post.currency)?;
    Ok(Some(post))
}

/// To the parser every line is line 1.
fn describe(error: impl ToString) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

/// Refuses what a database might, since its refusal would stop the run. The library does the same
/// for the id and the tenant.
fn check_name(member: &str, name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.chars().count() > 255 || name.contains(char::is_control) {
        return Err(format!("{member}: expected 1 to 255 characters, and no control characters"));
    }
    Ok(())
}
