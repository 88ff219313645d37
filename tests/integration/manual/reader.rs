//! Follows a page from top to bottom in one shell, with stand-ins for the agent and for the reader's own tools.

use std::{fs, path::Path};

use super::{
    EXEMPT, HELP,
    page::{Block, Page},
};
use crate::support::{Project, Ran, write};

const STAND_INS: [(&str, &str); 11] = [
    ("my-agent", include_str!("agent.sh")),
    // `cargo run --release -- ARGUMENT...` is the binary under test.
    ("cargo", "case $1 in run) shift 3; exec swarm \"$@\" ;; test) grep -q fixed src/lib.rs ;; esac"),
    ("npm", "[ \"$1\" != test ] || grep -q fixed src/lib.rs"),
    ("black", "echo '# formatted' >> \"$1\""),
    ("pytest", "true"),
    ("make", "true"),
    ("node", "true"),
    ("nano", "true"),
    // `upkeep::notifying` runs the same recipes with the real jq and curl.
    ("jq", "cat"),
    ("curl", "cat"),
    ("notify-send", "true"),
];

struct Step {
    command: String,
    /// The block that it comes from.
    example: String,
    exit_code: String,
    /// What the page says that it prints.
    shown: Option<String>,
}

pub struct Reader<'a> {
    page: &'a Page,
    project: Project,
    steps: Vec<Step>,
    /// Saved, and not yet used by a command.
    unused: Vec<&'a str>,
    faults: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn faults_in(page: &'a Page) -> Vec<String> {
        let mut reader = Self { page, project: Project::new(), steps: vec![], unused: vec![], faults: vec![] };
        page.blocks().enumerate().for_each(|(number, block)| reader.read(number, &block));
        reader.faults.extend(reader.unused.iter().map(|file| format!("no later command uses {file}")));
        reader.faults.extend(page.has_unfenced_code().then(|| "code must be between ``` lines".into()));
        reader.run().iter().map(|fault| format!("{}: {fault}", page.name)).collect()
    }

    fn read(&mut self, number: usize, block: &Block<'a>) {
        let copy = self.project.outside(&format!("blocks/{number}.{}", block.language));
        write(&copy, block.code);
        let copy = copy.display();
        match (block.language, block.file()) {
            ("sh", _) => block.commands().iter().for_each(|line| self.type_line(line)),
            ("text", _) => match self.steps.last_mut().filter(|step| step.example.is_empty() && step.shown.is_none()) {
                Some(step) => step.shown = Some(block.code.into()),
                None => self.faults.push(format!("no command comes before this output:\n{}", block.code)),
            },
            // An earlier example may have done the work that this one is to do.
            ("lua", None) => self.add(format!("git checkout -q . && swarm script {copy}"), block.code),
            ("lua" | "toml" | "yaml", Some(file)) => {
                self.add(format!("mkdir -p \"$(dirname {file})\" && cp {copy} {file}"), block.code);
                if file.ends_with("/config.toml") {
                    self.try_config(block.code);
                } else {
                    self.unused.push(file);
                }
            }
            _ => self.faults.push(format!("nothing runs this `{}` block:\n{}", block.language, block.code)),
        }
    }

    fn add(&mut self, command: String, example: &str) {
        let exit_code = command.split_once("# exits ").map_or("0", |(_, code)| code).into();
        self.steps.push(Step { command, example: example.into(), exit_code, shown: None });
    }

    fn type_line(&mut self, line: &str) {
        if EXEMPT.iter().any(|exempt| (exempt.page, exempt.line) == (&self.page.name, line)) {
            return;
        }
        let words = shell_words::split(line).unwrap_or_default();
        if words.iter().any(|word| word.contains("://") || word.starts_with('/')) {
            return self.faults.push(format!("`{line}` would reach outside the scratch folder"));
        }
        // `swarm test` runs the tests, and through them the workflows beside them.
        let is_used = |file: &str| {
            let name = Path::new(file).file_stem().unwrap().to_str().unwrap();
            line.starts_with("swarm ") && (line.contains(name) || line.starts_with("swarm test"))
        };
        self.unused.retain(|file| !is_used(file));
        self.add(
            if self.page.name == HELP { format!("example {}", shell_words::quote(line)) } else { line.into() },
            "",
        );
    }

    fn try_config(&mut self, config: &str) {
        self.add("swarm run 'Say hello'".into(), config);
        // A delivery that fails does not fail its run.
        if config.contains("\nnotify =") {
            self.add("swarm runs events last | grep 'notified.*\"error\":null'".into(), config);
        }
    }

    fn run(mut self) -> Vec<String> {
        let project = STAND_INS.iter().fold(self.project, |project, (name, body)| project.with_program(name, body));
        std::os::unix::fs::symlink(Project::binary(), project.bin.join("swarm")).unwrap();
        ["script", "timeout"].iter().for_each(|tool| drop(project.link_tool(tool)));
        let log = |index: usize| project.outside(&format!("{index}.log"));
        let mut script = format!("set -e\n{{\n{}}} >&2\nset +e -o pipefail\n", include_str!("setup.sh"));
        for (index, step) in self.steps.iter().enumerate() {
            script += &format!("{{ {}\n}} > {} 2>&1; echo $?\n", step.command, log(index).display());
        }
        let mut shell = project.command("timeout");
        shell.args(["200", "bash", "-c", &script, "bash", &self.page.name, env!("CARGO_MANIFEST_DIR")]);
        let ran = Ran::from(shell.output().unwrap());
        let mut exit_codes = ran.stdout.lines();
        for (index, Step { command, example, exit_code, shown }) in self.steps.iter().enumerate() {
            let Some(code) = exit_codes.next() else {
                self.faults.push(format!("the shell stopped at `{command}`:\n{}", ran.stderr));
                break;
            };
            let output = fs::read_to_string(log(index)).unwrap();
            if code != exit_code {
                self.faults.push(format!("`{command}` exits {code}:\n{example}{output}"));
            } else if shown.as_ref().is_some_and(|shown| !fits(shown, &output)) {
                self.faults.push(format!("`{command}` does not print what the page shows, but:\n{output}"));
            }
        }
        self.faults
    }
}

/// In `shown`, `…` stands for any text.
fn fits(shown: &str, output: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == output };
    output.strip_prefix(start).is_some_and(|output| output.char_indices().any(|(at, _)| fits(rest, &output[at..])))
}
