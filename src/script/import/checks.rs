//! Tells whether a job's check is a command or a criterion in prose.

const PROSE_WORDS: &str = "an the is are was were be been has have does must should not no every each that this with \
    without sure pass passes succeeds exists compiles builds works stays remains still unchanged documented updated";
const SHELL_MARKS: [char; 13] = ['|', '&', ';', '<', '>', '$', '`', '*', '?', '(', '~', '#', '\n'];

/// The words to run, if it is a command. In doubt it is one: prose that is run fails loudly, whereas a command that
/// is only read could pass unrun.
pub fn as_command(check: &str) -> Option<Vec<String>> {
    let words = shell_words::split(check).ok().filter(|words| !words.is_empty())?;
    let bare = || check.split_whitespace();
    let unquoted: String = check.split(['"', '\'']).step_by(2).collect();
    let reads_as_prose = unquoted.split_whitespace().any(|word| {
        let word = word.trim_end_matches(['.', ',']).to_lowercase();
        PROSE_WORDS.split(' ').any(|known| known == word)
    });
    let has_syntax = bare().any(|word| word.starts_with(['-', '|', '&', '$'])) || words[0].starts_with("./");
    let names_file = bare().any(|word| word.trim_end_matches('.').contains(['/', '.']));
    let sets_variable = words[0].contains('=');
    let capital = words[0].starts_with(|c: char| c.is_alphabetic() && !c.is_ascii_lowercase()) && !sets_variable;
    if (reads_as_prose && (capital || !has_syntax)) || (capital && !has_syntax && !names_file) {
        return None;
    }
    let needs_shell = check.trim().contains(SHELL_MARKS) || sets_variable || ["!", "[", "cd"].contains(&&*words[0]);
    Some(if needs_shell { vec!["sh".into(), "-c".into(), check.into()] } else { words })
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
        ] {
            assert_eq!(as_command(command), shell_words::split(command).ok(), "{command}");
        }
        for line in ["make && make check", "CI=1 npm test", "! grep -r TODO src", "ls *.md", "echo 'it is' | wc -l"] {
            assert_eq!(as_command(line), Some(vec!["sh".into(), "-c".into(), line.into()]), "{line}");
        }
        for prose in [
            "No public API changes.",
            "make sure the docs match",
            "The --json flag is documented",
            "all tests pass",
            "it doesn't panic",
            "Cites sources",
            "文档已更新",
        ] {
            assert_eq!(as_command(prose), None, "{prose}");
        }
    }
}
