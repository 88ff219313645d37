//! Tells code from strings and comments, also in Lua that does not compile or is too large for a syntax tree.

use anyhow::{Result, bail};
use emmylua_parser::{LexerState, LuaLexer, LuaTokenKind, ParserConfig, Reader};

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: LuaTokenKind,
    pub start: usize,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_comment(&self) -> bool {
        self.text.starts_with("--") || self.text.starts_with("#!")
    }
}

fn lex(text: &str) -> (Vec<Token<'_>>, LexerState) {
    // The lexer knows no byte order mark, and takes a zero byte for the end.
    let plain = text.trim_start_matches('\u{feff}').replace('\0', " ");
    let mut lexer = LuaLexer::new(Reader::new(&plain), ParserConfig::default().lexer_config(), None);
    let tokens = lexer.tokenize().into_iter().map(|token| {
        let start = text.len() - plain.len() + token.range.start_offset;
        Token { kind: token.kind, start, text: &text[start..start + token.range.length] }
    });
    (tokens.filter(|token| !token.text.trim_ascii().is_empty()).collect(), lexer.get_state())
}

/// All but white space and comments.
pub fn code(text: &str) -> impl Iterator<Item = Token<'_>> {
    lex(text).0.into_iter().filter(|token| !token.is_comment())
}

/// All but white space.
pub fn draft_tokens(text: &str) -> Result<Vec<Token<'_>>> {
    let (tokens, state) = lex(text);
    if let (Some(last), LexerState::LongString(_) | LexerState::LongComment(_)) = (tokens.last(), state) {
        bail!("the `[[` on line {} of the draft is never closed", text[..last.start].matches('\n').count() + 1);
    }
    Ok(tokens)
}
