//! Enough of Lua's syntax to tell code from strings and comments, also in a draft that does not compile.

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub start: usize,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_comment(&self) -> bool {
        self.text.starts_with("--") || (self.start <= '\u{feff}'.len_utf8() && self.text.starts_with("#!"))
    }
}

/// The length of a `[==[ … ]==]` at the start of `text`: None if there is none, and 0 if it is never closed.
fn long_bracket(text: &str) -> Option<usize> {
    let level = text.strip_prefix('[')?.bytes().take_while(|byte| *byte == b'=').count();
    let (body, close) = (text[1 + level..].strip_prefix('[')?, format!("]{}]", "=".repeat(level)));
    Some(body.find(&close).map_or(0, |end| end + 2 * close.len()))
}

/// One that is never closed ends with its line.
fn short_string(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() {
        at += match bytes[at..] {
            [b'\\', b'z', ..] => 2 + bytes[at + 2..].iter().take_while(|byte| byte.is_ascii_whitespace()).count(),
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', _, ..] => 2,
            [b'\r' | b'\n', ..] => return at,
            [quote, ..] if quote == bytes[0] => return at + 1,
            _ => 1,
        };
    }
    bytes.len()
}

pub fn tokens(text: &str) -> anyhow::Result<Vec<Token<'_>>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let line = || rest.find(['\r', '\n']).unwrap_or(rest.len());
        let length = match first {
            _ if (Token { start, text: rest }).is_comment() => {
                long_bracket(&rest[2..]).map_or_else(line, |length| if length == 0 { 0 } else { length + 2 })
            }
            '[' => long_bracket(rest).unwrap_or(1),
            '"' | '\'' => short_string(rest),
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let number = || text[..start].matches('\n').count() + 1;
        anyhow::ensure!(length > 0, "the `[[` on line {} of the draft is never closed", number());
        if !first.is_ascii_whitespace() && first != '\u{feff}' {
            tokens.push(Token { start, text: &rest[..length] });
        }
        start += length;
    }
    Ok(tokens)
}
