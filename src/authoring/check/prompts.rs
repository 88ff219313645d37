//! Lints for prompts that ask for what the call cannot give.

use super::prelude::*;

fn is_path(word: &str) -> bool {
    let has_extension = |(stem, end): (&str, &str)| {
        stem.len() > 1 && (2..5).contains(&end.len()) && end.chars().all(|c| c.is_ascii_lowercase())
    };
    word.starts_with("src/") || word.rsplit_once('.').is_some_and(has_extension)
}

impl Lints<'_> {
    pub fn prompts(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.tree.is_api(call, "agent ask review"))?;
        let prompt = arguments(call).into_iter().next()?;
        self.interpolation(&prompt, &self.outline(&prompt, false, 0));
        when(self.tree.is_api(call, "agent"))?;
        self.edit_without_write(call, &self.outline(&prompt, true, 0).to_lowercase())
    }

    /// The text, with `…` for what is computed.
    fn outline(&self, expr: &LuaExpr, with_templates: bool, depth: usize) -> String {
        let inner = |part: Option<LuaExpr>| {
            part.filter(|_| depth < 8).map_or("…".into(), |part| self.outline(&part, with_templates, depth + 1))
        };
        match self.tree.origin(expr) {
            LuaExpr::BinaryExpr(it) if operator(it.syntax()) == Some(OpConcat) => {
                let (left, right) = it.get_exprs().unzip();
                inner(left) + &inner(right)
            }
            LuaExpr::CallExpr(call) if with_templates => match call.get_prefix_expr() {
                Some(LuaExpr::IndexExpr(it)) if method(&call).as_deref() == Some("format") => {
                    inner(it.get_prefix_expr())
                }
                _ if self.tree.is_call(&call, "string.format") => inner(arguments(&call).first().cloned()),
                _ => inner(None),
            },
            LuaExpr::NameExpr(name) if with_templates && among("path file filename", &name.get_text()) => {
                " a/file.txt ".into()
            }
            other => self.tree.string(&other).unwrap_or_else(|| inner(None)),
        }
    }

    /// As in `"Fix ${file}"`, where `file` is a variable that has no other use.
    fn interpolation(&self, prompt: &LuaExpr, text: &str) -> Option<()> {
        let names = text.split('{').skip(1).filter_map(|after| Some(after.split_once('}')?.0.trim()));
        let scopes = self.tree.model.get_db().get_decl_index().get_decl_tree(&self.tree.model.get_file_id())?;
        let is_forgotten = |path: &&str| {
            let local = scopes.find_local_decl(path.split('.').next().unwrap_or_default(), prompt.get_position());
            let is_meant = path.contains('.') || text.contains(&format!("${{{path}}}"));
            local.is_some_and(|local| is_meant || self.tree.uses(local.get_id()).next().is_none())
        };
        let path = names.take(20).find(is_forgotten)?;
        self.futile(prompt.syntax(), format!("Lua puts no value in place of `{{{path}}}`; join it with `..`"))
    }

    fn edit_without_write(&self, call: &LuaCallExpr, text: &str) -> Option<()> {
        let words: Vec<_> = text.split_whitespace().map(|it| it.trim_matches(|c: char| !c.is_alphanumeric())).collect();
        let starts =
            text.split_inclusive(['\n', ':']).flat_map(|line| line.split(". ")).flat_map(|it| it.split(" and "));
        let mut verbs =
            starts.filter_map(|it| it.trim_start().trim_start_matches("please ").split([' ', ':', '.']).next());
        let (names_file, known) = (words.iter().any(|word| is_path(word)), &WORDS.prompts);
        let is_edit = |verb: &str| {
            known.edits.contains(verb)
                || known.vague.contains(verb) && (names_file || verb == "make" && words.contains(&"pass"))
        };
        when(verbs.any(is_edit) && self.tree.lacks(call, "write scratch schema"))?;
        when(!words.iter().any(|word| known.wants_text.contains(*word)))?;

        let may_write = !self.envelope.allow.write.is_empty();
        let writes = self.asks_for("write") || self.facts.writes_files;
        let is_explicit = words.windows(2).any(|two| among("edit modify", two[0]) && is_path(two[1]))
            || has_any(text, &known.explicit)
            || names_file && text.contains("in place");
        let role = self.tree.option(call, "role").and_then(|role| self.tree.string(&role));
        let mapped = call.get_parent::<LuaReturnStat>().and_then(|it| receiver(&function_of(it.syntax())?));
        let is_dropped = is_ignored(self.tree, call)
            || mapped.is_some_and(|it| self.tree.is_api(&it, "map") && is_ignored(self.tree, &it));
        let is_futile = is_explicit
            || (is_dropped || role.as_deref() == Some("implement") && !writes) && (may_write || names_file)
            || may_write && !writes && self.modules.keys().all(|it| it.is_empty() || it.starts_with("std."));
        when(is_futile || names_file && !writes)?;
        let message = "this agent is told to change files, and without `write` it can change none; \
            name them in `write`, and in the header's `allow.write`";
        self.warn(call.syntax(), message, is_futile)
    }
}
