//! Lints for commands: words that only a shell would understand, and programs that need more than the call gives them.

use emmylua_parser::{LuaAstNode, LuaCallExpr, LuaExpr, LuaIndexExpr, LuaTableField};

use super::{
    among,
    analysis::Lints,
    tree::{Has, arguments, key_name},
    usage::compared_with,
};
use crate::model::Kind;

const SHELL: &str = r#"for a shell line, write { "sh", "-c", line }"#;
const SIGNS: &str = "| || && ; > >> < 2> 2>&1 2>/dev/null >/dev/null";
/// These have a use of their own for a sign.
const TAKES_SIGNS: &str = "echo printf test [ expr find python python3 node";
/// So have these, for a first operand.
const TAKES_PATTERNS: &str = "grep rg tr awk sed cut paste column jq";
const FILTERS: &str = "grep wc head tail sort uniq tee xargs tr sed awk cut jq cat";
/// These take names of files, and expand nothing.
const TAKES_FILES: &str = "ls cat wc rm cp mv head tail touch chmod black gofmt";
const BUILT_INS: &str = "cd export source set unset alias";

/// Each begins with a program, and the other words follow it in any order.
const EDITS: &str = "sed -i,sed --in-place,cargo fmt,go fmt,gofmt -w,black,isort,ruff format,ruff --fix,\
    prettier --write,eslint --fix,npx --write,npx --fix,clang-format -i,rustfmt,git apply";
const ONLY_LOOKS: &str = "--check --check-only --diff --version --help --dry-run --stat -";
const PUBLISHES: &str =
    "git commit,git push,git merge,git rebase,git pull,git cherry-pick,git checkout -b,git switch -c";
/// These need the network for a URL, and the next ones in any case.
const FETCHES: &str = "git clone,git ls-remote,curl,wget";
const DOWNLOADS: &str = "git fetch,pip install,pip3 install,gh pr,gh issue,gh api,gh release,npm publish,cargo publish";
/// These may get by on a cache.
const INSTALLS: &str = "npm install,npm ci,yarn install,pnpm install,cargo fetch,cargo update,go get,go mod,uv sync";

/// The first of `commands` that `words` are a case of.
fn known<'a>(commands: &'a str, words: &[&str]) -> Option<&'a str> {
    commands.split(',').find(|command| {
        let mut wanted = command.split(' ');
        wanted.next() == words.first().copied()
            && wanted.all(|it| if it.starts_with('-') { words.contains(&it) } else { words.get(1) == Some(&it) })
    })
}

/// What a shell would have made something of, and whether the program can have no use for it.
fn shell_syntax(words: &[&str]) -> Option<(String, bool)> {
    let (program, rest) = words.split_first()?;
    if among(BUILT_INS, program) || program.contains('=') && !program.contains('/') {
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
    let operands = || rest.iter().enumerate().filter(|(_, word)| !word.starts_with('-'));
    let found = operands().find_map(|(at, word)| {
        let patterns = if *program == "tr" { 2 } else { usize::from(among(TAKES_PATTERNS, program)) };
        let is_pattern = operands().take(patterns).any(|it| it.0 == at);
        let is_value = at > 0 && among("-d -F -e -t -s --delimiter --separator", rest[at - 1]);
        let next = rest.get(at + 1).copied();
        let is_sure = if among(SIGNS, word) && !is_value && !is_pattern && (next.is_some() || word.len() > 2) {
            let leads_on = next.is_some_and(|next| among(FILTERS, next) || word.contains('>') && next.contains('.'));
            leads_on && !among("test [ expr", program) || !among(TAKES_SIGNS, program)
        } else if among(TAKES_FILES, program) && (word.contains('*') || word.starts_with(['$', '~']))
            || at == 0 && among("git cargo npm go", program) && word.contains(' ')
        {
            true
        } else {
            return None;
        };
        Some((word, is_sure))
    });
    found.map(|(word, is_sure)| {
        (format!("no shell reads the words, so `{program}` gets `{word}` as an argument; {SHELL}"), is_sure)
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
        for call in self.tree.all::<LuaCallExpr>() {
            match (self.tree.api(&call).as_deref(), arguments(&call).first()) {
                (Some("exec"), Some(argv)) => {
                    self.shell_line(argv, self.tree.has_option(&call, 1, "try") == Has::No);
                    self.needs(&call, argv);
                }
                (Some("fs.read" | "fs.remove"), Some(path))
                    if self.tree.string(path).is_some_and(|it| it.contains('*')) =>
                {
                    self.warn(
                        path.syntax(),
                        "this takes one path, and no glob; go through `swarm.fs.list`".into(),
                        true,
                    );
                }
                (Some("workflow" | "add_gate"), _) => {
                    let checks = call.descendants::<LuaTableField>();
                    let checks = checks.filter(|field| key_name(field.get_field_key()).as_deref() == Some("check"));
                    for check in checks.filter_map(|field| field.get_value_expr()) {
                        self.shell_line(&check, true);
                    }
                }
                _ => {}
            }
        }
        for expr in self.tree.all::<LuaExpr>() {
            self.line_break(&expr);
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
            if must_pass && !program.contains('/') && !self.tree.may_be_handled(argv.syntax(), self.facts) {
                self.report(argv.syntax(), Kind::INVALID.because(message), true);
                return None;
            }
            (message, !program.split(' ').next()?.contains('/') || program.contains(" -"))
        } else {
            shell_syntax(&words.iter().map(String::as_str).collect::<Vec<_>>())?
        };
        self.warn(argv.syntax(), message, is_futile)
    }

    fn needs(&self, call: &LuaCallExpr, argv: &LuaExpr) -> Option<()> {
        let words = self.words(argv)?;
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let lacks = |options: &[&str]| options.iter().all(|it| self.tree.has_option(call, 1, it) == Has::No);
        let is_remote =
            |word: &&str| word.starts_with("http") && !word.contains("//localhost") && !word.contains("//127.");
        let (allow, is_shell) = (&self.envelope.allow, among("sh bash zsh", words.first()?));
        let mut secrets = allow.secrets.iter().filter(|_| !is_shell || lacks(&["secrets", "env", "external"]));
        if let Some(name) = secrets.find(|name| words.iter().any(|word| word.contains(&format!("${name}")))) {
            let message = format!("`${name}` needs a shell to expand it, and `{name}` among the call's own `secrets`");
            return self.warn(argv.syntax(), message, is_shell || !words.iter().any(|it| among("-c -e", it)));
        }
        if !lacks(&["external"]) || words.iter().any(|word| among(ONLY_LOOKS, word) || word.starts_with("/tmp")) {
            return None;
        }
        let message = if let Some(command) = known(EDITS, &words).filter(|_| lacks(&["write", "scratch", "stdin"])) {
            format!("`{command}` edits files, and without `write` that fails with `scope`; name them in `write`")
        } else if let Some(path) = written(&words).filter(|_| lacks(&["write", "scratch", "cwd"])) {
            format!("this changes `{path}`, and without `write` that fails with `scope`; name it in `write`")
        } else if words[0] != "git" && allow.external.iter().any(|it| it == words[0]) && !self.asks_for("external") {
            "the header allows this program as `external`, which a call must still ask for; pass `external = true`"
                .into()
        } else if allow.network && !self.asks_for("network") && known(INSTALLS, &words).is_some() {
            "the header allows the network, which a call must still ask for; pass `network = true`".into()
        } else if let Some(command) = known(PUBLISHES, &words).filter(|_| lacks(&["cwd"])) {
            format!("`{command}` cannot change the repository from a private view; pass `external = true`")
        } else {
            let command = known(FETCHES, &words).filter(|_| lacks(&["network"]) && words.iter().any(is_remote));
            let is_offline = words.iter().any(|word| among("--no-index -e .", word) || word.ends_with(".whl"));
            let command = command.or(known(DOWNLOADS, &words).filter(|_| lacks(&["network"]) && !is_offline))?;
            format!("`{command}` needs the network, and a command has none by default; pass `network = true`")
        };
        self.warn(argv.syntax(), message, lacks(&["try"]) && !self.tree.may_be_handled(call.syntax(), self.facts))
    }

    /// As in `branch.stdout == "main"`.
    fn line_break(&self, expr: &LuaExpr) -> Option<()> {
        let wanted = self.tree.string(&compared_with(expr.syntax())?)?;
        let index = LuaIndexExpr::cast(self.tree.origin(expr).syntax().clone())?;
        let call = self.tree.producer(&index).filter(|call| self.tree.api(call).as_deref() == Some("exec"))?;
        let words = self.words(arguments(&call).first()?)?;
        let prints_lines =
            "git branch,git rev-parse,git rev-list,git describe,git config,echo,uname,whoami,wc,grep,date";
        let command = known(prints_lines, &words.iter().map(String::as_str).collect::<Vec<_>>())?;
        let is_unequal = key_name(index.get_index_key())? == "stdout"
            && !wanted.is_empty()
            && !wanted.ends_with('\n')
            && !words.iter().any(|word| among("-n -z -e", word));
        let message = format!("what `{command}` prints ends with a line break, so it never equals this; trim it first");
        is_unequal.then(|| self.warn(expr.syntax(), message, true))?
    }
}
