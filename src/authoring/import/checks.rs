//! Tells whether a job's check is a command or a criterion in prose.

use super::lua::Lua;
use crate::authoring::{check::WORDS, shell::is_strict};

const SHELL_MARKS: [char; 13] = ['|', '&', ';', '<', '>', '$', '`', '*', '?', '(', '~', '#', '\n'];

/// A gate's `check`, if it is a command.
pub fn as_check(check: &str) -> Option<Lua> {
    let strict = || Lua::Literal(format!(r#"require("std.repair").shell({})"#, Lua::from(check).alone()));
    as_command(check).map(|words| if is_strict(check) { words.into() } else { strict() })
}

/// The words to run, if it is a command. In doubt it is one: prose that is run fails loudly, whereas a command that
/// is only read could pass unrun.
fn as_command(check: &str) -> Option<Vec<String>> {
    // Without `-e` only the last command would count.
    let in_shell = || vec!["sh".into(), "-ec".into(), check.into()];
    let lines = check.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<&str> = lines.map(|line| line.split_once(" # ").map_or(line, |(code, _)| code)).collect();
    if is_script(&lines) {
        return Some(in_shell());
    }
    let words = shell_words::split(check).ok().filter(|words| !words.is_empty())?;
    let bare = || lines.iter().flat_map(|line| line.split_whitespace());
    let sets_variable = words[0].contains('=');
    let capital = words[0].starts_with(|c: char| c.is_alphabetic() && !c.is_ascii_lowercase()) && !sets_variable;
    // A script shows itself in its first line, and may well print sentences later.
    let telling = if capital { lines.join(" ") } else { lines.first()?.to_string() };
    let unquoted: String = telling.split(['"', '\'']).step_by(2).collect();
    let reads_as_prose = unquoted.split_whitespace().any(is_prose_word);
    let opens_sentence = is_prose_word(&words[0]) || ["all", "only"].contains(&&*words[0]);
    let runs_file = !capital && !opens_sentence && bare().nth(1).is_some_and(is_file);
    let has_syntax =
        runs_file || bare().any(|word| word.starts_with(['-', '|', '&', '$'])) || words[0].starts_with("./");
    if (reads_as_prose && (capital || !has_syntax)) || (capital && !has_syntax && !bare().any(is_file)) {
        return None;
    }
    let needs_shell = check.trim().contains(SHELL_MARKS) || sets_variable || ["!", "[", "cd"].contains(&&*words[0]);
    Some(if needs_shell { in_shell() } else { words })
}

/// Several commands, of which one is of a kind that may hold sentences.
fn is_script(lines: &[&str]) -> bool {
    let commands: Vec<&str> = lines.iter().flat_map(|line| line.split(';')).map(str::trim).collect();
    let tells = |command: &&str| {
        ["echo ", "printf "].iter().any(|name| command.starts_with(name))
            || ["done", "fi", "esac"].contains(command)
            || command.contains("<<")
    };
    commands.len() > 1 && commands.iter().any(tells)
}

fn is_prose_word(word: &str) -> bool {
    WORDS.prose.contains(&word.trim_end_matches(['.', ',']).to_lowercase())
}

fn is_file(word: &str) -> bool {
    matches!(word, "." | "..") || word.trim_end_matches('.').contains(['/', '.'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_and_criteria_are_told_apart() {
        for command in [
            "cargo test",
            "make all",
            "npm run build",
            "diff a b",
            "test -f a",
            "grep -q 'is not' a",
            "Rscript ci.R",
            "true",
            "R CMD check .",
            "sh test.sh no-cache not slow",
        ] {
            assert_eq!(as_command(command), shell_words::split(command).ok(), "{command}");
        }
        for line in [
            "make && make check",
            "CI=1 npm test",
            "! grep -r TODO src",
            "ls *.md",
            "echo 'it is' | wc -l",
            "sh test.sh\nsh build.sh\n",
            "# Don't skip the tests\nmake test",
            "make test # all must pass",
            "make test\necho the tests pass",
            "echo Running the tests\nsh test.sh",
            "make test; echo all is well",
            "for each in a b; do sh test.sh; done",
            "cat > note <<END\nit's here\nEND\nsh test.sh",
            "sh test.sh; echo \"exit $?\"",
        ] {
            assert_eq!(as_command(line), Some(vec!["sh".into(), "-ec".into(), line.into()]), "{line}");
        }
        for prose in [
            "No public API changes.",
            "make sure the docs match",
            "The --json flag is documented",
            "all tests pass",
            "it doesn't panic",
            "Cites sources",
            "echo is off at the password prompt",
            "all tests pass; the docs are done",
            "the README.md is updated",
            "only src/a.rs is changed",
            "Docs for a.rs\nare updated",
            "文档已更新",
        ] {
            assert_eq!(as_command(prose), None, "{prose}");
        }
    }
}
