//! Lints for commands: words that only a shell would understand, and programs that need more than the call gives them.

use emmylua_parser::{LuaAstNode, LuaCallExpr, LuaExpr, LuaIndexExpr, LuaTableField};

use super::{
    WORDS, among,
    analysis::Lints,
    tree::{arguments, has_key},
    usage::compared_with,
    when,
    words::List,
};
use crate::authoring::shell::hidden_failure;

const SHELL: &str = r#"for a shell line, write { "sh", "-c", line }"#;

/// The first of `commands` that `words` are a case of.
fn known<'a>(commands: &'a List, words: &[&str]) -> Option<&'a String> {
    commands.iter().find(|command| {
        let mut wanted = command.split(' ');
        wanted.next() == words.first().copied()
            && wanted.all(|it| if it.starts_with('-') { words.contains(&it) } else { words.get(1) == Some(&it) })
    })
}

/// What a shell would have made something of, and whether the program can have no use for it.
fn shell_syntax(words: &[&str]) -> Option<(String, bool)> {
    let ((&program, rest), shell) = (words.split_first()?, &WORDS.shell);
    if shell.built_ins.contains(program) || program.contains('=') && !program.contains('/') {
        return Some((format!("`{program}` is for a shell, and is no program; use `cwd` or `env`, or, {SHELL}"), true));
    }
    if among("sh bash", program) {
        let is_unread = match rest {
            ["-c", line, _, ..] => !line.is_empty() && !line.contains(['$', ' ']),
            [line, ..] => line.contains(' ') && !line.contains('/'),
            [] => false,
        };
        return is_unread.then(|| (format!("`{program}` takes a whole line as one word, after `-c`; {SHELL}"), true));
    }
    let patterns = if program == "tr" { 2 } else { usize::from(shell.takes_patterns.contains(program)) };
    let operands = rest.iter().enumerate().filter(|(_, word)| !word.starts_with('-'));
    operands.enumerate().find_map(|(nth, (at, &word))| {
        let is_value = nth < patterns || at > 0 && among("-d -F -e -t -s --delimiter --separator", rest[at - 1]);
        let next = rest.get(at + 1).copied();
        let is_sure = if shell.signs.contains(word) && !is_value && (next.is_some() || word.len() > 2) {
            let leads_on = next.is_some_and(|it| shell.filters.contains(it) || word.contains('>') && it.contains('.'));
            leads_on && !among("test [ expr", program) || !shell.takes_signs.contains(program)
        } else {
            let expands = shell.takes_files.contains(program) && (word.contains('*') || word.starts_with(['$', '~']));
            (expands || at == 0 && among("git cargo npm go", program) && word.contains(' ')).then_some(true)?
        };
        Some((format!("no shell reads the words, so `{program}` gets `{word}` as an argument; {SHELL}"), is_sure))
    })
}

/// A file of the project that the command plainly makes, changes or removes. What is often ignored is left out.
fn written<'a>(words: &[&'a str]) -> Option<&'a str> {
    let target = match words {
        ["sh" | "bash", "-c", line] if !line.contains(['\'', '"']) || line.starts_with("echo ") => {
            line.rsplit_once("> ").filter(|_| !line.contains("cd "))?.1
        }
        ["touch" | "tee" | "rm" | "mv" | "cp", .., last] => last,
        _ => return None,
    };
    let (stem, extension) = target.rsplit_once('.')?;
    let is_plain = target.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c)) && !target.starts_with(['/', '.']);
    let is_by_product = among("log tmp out o pyc lock", extension)
        || stem.split('/').any(|part| among("target build dist tmp node_modules", part));
    (is_plain && !is_by_product).then_some(target)
}

impl Lints<'_> {
    pub fn commands(&self) {
        self.each(&[Self::command_of, Self::needs]);
        self.each(&[Self::line_break]);
    }

    fn command_of(&self, call: &LuaCallExpr) -> Option<()> {
        let first = arguments(call).into_iter().next()?;
        match &*self.tree.api(call)? {
            "exec" => self.shell_line(&first, self.tree.lacks(call, "try")),
            "fs.read" | "fs.remove" if self.tree.string(&first)?.contains('*') => {
                self.futile(first.syntax(), "this takes one path, and no glob; go through `swarm.fs.list`")
            }
            "workflow" | "add_gate" => {
                let checks = call.descendants::<LuaTableField>().filter(|field| has_key(field, "check"));
                checks.filter_map(|field| field.get_value_expr()).for_each(|check| {
                    self.shell_line(&check, true).or_else(|| self.lenient_check(&check));
                });
                None
            }
            _ => None,
        }
    }

    /// Whether anything but the header has this option.
    pub fn asks_for(&self, option: &str) -> bool {
        self.facts.fields.contains(option) || self.facts.options.contains(option)
    }

    /// A word that is computed is empty.
    fn words(&self, argv: &LuaExpr) -> Option<Vec<String>> {
        let fields = self.tree.table(argv)?.get_fields().filter(LuaTableField::is_value_field);
        Some(fields.map(|it| it.get_value_expr().and_then(|it| self.tree.string(&it)).unwrap_or_default()).collect())
    }

    /// `must_pass` says that the script does not expect the command to fail.
    fn shell_line(&self, argv: &LuaExpr, must_pass: bool) -> Option<()> {
        let words = self.words(argv)?;
        let program = words.first()?;
        let (message, is_futile) = if program.contains(' ') && !program.rsplit(' ').next()?.contains('/') {
            let advice = "give each word as an item of its own";
            let message = format!("`{program}` would be taken for the name of one program; {advice}");
            if must_pass && !program.contains('/') && !self.may_be_handled(argv.syntax()) {
                return self.refuse(argv.syntax(), message);
            }
            (message, !program.split(' ').next()?.contains('/') || program.contains(" -"))
        } else {
            shell_syntax(&words.iter().map(String::as_str).collect::<Vec<_>>())?
        };
        self.warn(argv.syntax(), message, is_futile)
    }

    fn lenient_check(&self, argv: &LuaExpr) -> Option<()> {
        let place = hidden_failure(self.words(argv)?)?;
        let advice = r#"write `check = require("std.repair").shell(line)`"#;
        self.warn(argv.syntax(), format!("this gate can pass though a command fails {place}; {advice}"), false)
    }

    fn needs(&self, call: &LuaCallExpr) -> Option<()> {
        let argv = arguments(call).into_iter().next().filter(|_| self.tree.is_api(call, "exec"))?;
        let (words, commands) = (self.words(&argv)?, &WORDS.commands);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let lacks = |options| self.tree.lacks(call, options);
        let is_remote =
            |word: &&str| word.starts_with("http") && !word.contains("//localhost") && !word.contains("//127.");
        let (allow, is_shell) = (&self.envelope.allow, among("sh bash zsh", words.first()?));
        let mut secrets = allow.secrets.iter().filter(|_| !is_shell || lacks("secrets env external"));
        if let Some(name) = secrets.find(|name| words.iter().any(|word| word.contains(&format!("${name}")))) {
            let message = format!("`${name}` needs a shell to expand it, and `{name}` among the call's own `secrets`");
            return self.warn(argv.syntax(), message, is_shell || !words.iter().any(|it| among("-c -e", it)));
        }
        when(lacks("external") && !words.iter().any(|it| commands.only_looks.contains(*it) || it.starts_with("/tmp")))?;
        let message = if let Some(command) = known(&commands.edits, &words).filter(|_| lacks("write scratch stdin")) {
            format!("`{command}` edits files, and without `write` that fails with `scope`; name them in `write`")
        } else if let Some(path) = written(&words).filter(|_| lacks("write scratch cwd")) {
            format!("this changes `{path}`, and without `write` that fails with `scope`; name it in `write`")
        } else if words[0] != "git" && allow.external.iter().any(|it| it == words[0]) && !self.asks_for("external") {
            "the header allows this program as `external`, which a call must still ask for; pass `external = true`"
                .into()
        } else if allow.network && !self.asks_for("network") && known(&commands.installs, &words).is_some() {
            "the header allows the network, which a call must still ask for; pass `network = true`".into()
        } else if let Some(command) = known(&commands.publishes, &words).filter(|_| lacks("cwd")) {
            format!("`{command}` cannot change the repository from a private view; pass `external = true`")
        } else {
            let fetch = known(&commands.fetches, &words).filter(|_| words.iter().any(is_remote));
            let is_offline = words.iter().any(|word| among("--no-index -e .", word) || word.ends_with(".whl"));
            let command = fetch.or(known(&commands.downloads, &words).filter(|_| !is_offline))?;
            when(lacks("network"))?;
            let remedy = if fetch.is_some() {
                "grant the host, or pass `network = true`"
            } else {
                "pass `network = \"registries\"`"
            };
            format!("`{command}` needs the network, and a command has none by default; {remedy}")
        };
        self.warn(argv.syntax(), message, lacks("try") && !self.may_be_handled(call.syntax()))
    }

    /// As in `branch.stdout == "main"`.
    fn line_break(&self, expr: &LuaExpr) -> Option<()> {
        self.tree.string(&compared_with(expr.syntax())?).filter(|text| !text.is_empty() && !text.ends_with('\n'))?;
        let index = LuaIndexExpr::cast(self.tree.origin(expr).syntax().clone()).filter(|it| has_key(it, "stdout"))?;
        let call = self.tree.producer(&index).filter(|call| self.tree.is_api(call, "exec"))?;
        let words = self.words(arguments(&call).first()?).filter(|all| !all.iter().any(|it| among("-n -z -e", it)))?;
        let command = known(&WORDS.commands.prints_lines, &words.iter().map(String::as_str).collect::<Vec<_>>())?;
        let message = format!("what `{command}` prints ends with a line break, so it never equals this; trim it first");
        self.futile(expr.syntax(), message)
    }
}
