//! Widens the `swarm.workflow` call in a draft's text, and leaves every other byte alone.

use anyhow::{Context, Result};

use crate::{
    authoring::tokens::{Token, code},
    model::lua_text::{quote, quote_list},
};

/// Where the value of `name` begins, in the table that `table` begins with.
fn field<'a, 'b>(table: &'a [Token<'b>], name: &str) -> Option<&'a [Token<'b>]> {
    let mut depth = 0;
    for (at, token) in table.iter().enumerate() {
        let rest: Vec<_> = table[at..].iter().take(4).map(|token| token.text.trim_matches(['"', '\''])).collect();
        match rest[..] {
            [key, "=", ..] if depth == 1 && key == name => return Some(&table[at + 2..]),
            ["[", key, "]", "="] if depth == 1 && key == name => return Some(&table[at + 4..]),
            _ => {}
        }
        depth += i32::from(token.text == "{") - i32::from(token.text == "}");
        if depth == 0 {
            break;
        }
    }
    None
}

fn insert_first(text: &str, table: &[Token], item: &str) -> String {
    let (before, after) = text.split_at(table[0].end());
    match after.trim_start_matches([' ', '\t']) {
        rest if rest.starts_with('}') => format!("{before} {item} {rest}"),
        rest if rest.starts_with(['\r', '\n']) => {
            let gap = &rest[..rest.len() - rest.trim_start().len()];
            format!("{before}{gap}{item},{after}")
        }
        _ => format!("{before} {item},{after}"),
    }
}

/// None if `text` has no `swarm.workflow`.
pub fn allow_write(text: &str, glob: &str) -> Result<Option<String>> {
    let code: Vec<_> = code(text).collect();
    let is_call = |three: &[Token]| three.iter().map(|token| token.text).eq(["swarm", ".", "workflow"]);
    let Some(call) = code.windows(3).position(is_call) else { return Ok(None) };
    let computed = || format!("the header's `allow.write` is not written out, so add `{glob}` to it by hand");
    let is_table = |value: &&[Token]| value.first().is_some_and(|token| token.text == "{");
    let (item, list) = (quote(glob), quote_list([glob]));

    let parenthesis = code.get(call + 3).is_some_and(|token| token.text == "(");
    let header = Some(&code[call + 3 + usize::from(parenthesis)..]).filter(is_table).with_context(computed)?;
    let Some(allow) = field(header, "allow") else {
        return Ok(Some(insert_first(text, header, &format!("allow = {{ write = {list} }}"))));
    };
    let allow = Some(allow).filter(is_table).with_context(computed)?;
    let Some(write) = field(allow, "write") else {
        return Ok(Some(insert_first(text, allow, &format!("write = {list}"))));
    };
    Ok(Some(match write {
        [only, ..] if only.text == item => text.into(),
        [only, next, ..] if only.text.starts_with(['"', '\'']) && [",", ";", "}"].contains(&next.text) => {
            format!("{}{{ {item}, {} }}{}", &text[..only.start], only.text, &text[only.end()..])
        }
        _ if write.iter().take_while(|token| token.text != "}").any(|token| token.text == item) => text.into(),
        _ => insert_first(text, Some(write).filter(is_table).with_context(computed)?, &item),
    }))
}
