//! Follows a page from top to bottom in a scratch project, with a fake agent and fake tools.

use std::fs;

use super::page::{Block, Page};
use crate::support::{Project, Ran, write};

const TUTORIAL: &str = "tutorial.md";

const AGENT: &str = r#"prompt=$(cat); echo >> ~/.fake/calls
case $prompt in
  *'"action"'*) echo '{"action":"done","script":"","more":false,"reason":"It is so."}' ;;
  *'"concerns"'*) echo '{"ok":true,"summary":"Sound.","concerns":[]}' ;;
  *'risky files'*) echo '{"files":["src/lib.rs"]}' ;;
  *'Fix greet.sh'*) sed -i s/Helo/Hello/ greet.sh; echo 'I fixed the typo.' ;;
  *'Fix the parser'*) echo '// fixed' >> src/lib.rs; echo 'I fixed the parser.' ;;
  *) echo 'All is well.' ;;
esac"#;

/// What the pages take a reader's project to hold.
const FILES: [(&str, &str); 7] = [
    ("src/lib.rs", "fn parse() {}\n"),
    ("src/a.js", "let a\n"),
    ("src/a.py", "a = 1\n"),
    ("lib/b.py", "b = 1\n"),
    ("names.txt", "Grace\nAda\n"),
    (
        "fix.lua",
        "swarm.workflow { gates = { tests = { check = { 'true' } } } }
        for _ = 1, 12 do swarm.exec { 'true' } end return swarm.cas.put('kept')",
    ),
    (
        "jobs.yaml",
        "version: 1\njobs:\n  - { id: look, runtime: internal, task: scout, cwd: ., timeout: 60, effect: observe,
        prompt: Look around., expected_output: A note. }",
    ),
];

/// Refusals of a well-formed line that needs something which the scratch project lacks.
const LACKING: [&str; 4] = ["names no library", "has ended already", "no agent CLI that", "needs a terminal"];

pub struct Reader {
    project: Project,
    /// Every line of the tutorial runs, and must end as it says. Elsewhere only the lines that call swarm do.
    is_tutorial: bool,
    faults: Vec<String>,
}

impl Reader {
    pub fn faults_in(page: &Page, manual: &[Page]) -> Vec<String> {
        if page.blocks().all(|block| block.language.is_empty()) {
            return Vec::new();
        }
        let is_tutorial = page.name == TUTORIAL;
        let mut reader = Self { project: Self::project(is_tutorial), is_tutorial, faults: Vec::new() };
        if page.name == "libraries.md" {
            // It goes on from the drafts page, and then uses what it has published.
            manual.iter().filter(|page| page.name == "drafts.md").for_each(|page| reader.follow(page));
            reader.project.sh("ln -s \"$PWD\" ../team-workflows");
        }
        reader.follow(page);
        reader.faults.iter().map(|fault| format!("{}: {fault}", page.name)).collect()
    }

    fn project(is_empty: bool) -> Project {
        let tools = ["black", "cargo", "make", "node", "npm", "pytest"];
        let project = tools.iter().fold(Project::new(), |project, tool| project.with_program(tool, "true"));
        let project = project.with_agent("fake", AGENT).with_env("NPM_TOKEN", "made-up-token");
        write(&project.home.join(".fake/calls"), "");
        std::os::unix::fs::symlink(Project::binary(), project.bin.join("swarm")).unwrap();
        project.link_tool("timeout");
        if is_empty {
            return project;
        }
        FILES.iter().for_each(|(path, text)| project.write(path, text));
        let project = project.committed();
        project.sh("git update-ref refs/remotes/origin/main HEAD && echo let b >> src/a.js && git commit -qam second");
        project.sh("mkdir -p ~/.local/share/bash-completion/completions");
        // So that `last` names a run, and `$REF` a blob.
        let blob = project.swarm(&["script", "fix.lua"]).expect("verified");
        project.with_env("REF", blob.report["value"].as_str().unwrap())
    }

    fn follow(&mut self, page: &Page) {
        for block in page.blocks() {
            match block.language {
                "lua" => self.lua(&block),
                "toml" => self.toml(&block),
                "sh" => self.shell(&block.commands()),
                "json" => {
                    let mut values = serde_json::Deserializer::from_str(block.code).into_iter::<serde_json::Value>();
                    self.faults.extend(values.find_map(Result::err).map(|error| format!("{}{error}", block.code)));
                }
                // Output, and programs that are built as examples.
                "" | "text" | "rust" => {}
                other => self.faults.push(format!("nothing tests a block of `{other}`")),
            }
        }
    }

    fn must_succeed(&mut self, block: &Block, arguments: &[&str]) {
        let ran = self.project.plain(arguments);
        if ran.code != Some(0) {
            self.faults.push(format!("\n{}{}{}", block.code, ran.stdout, ran.stderr));
        }
    }

    fn lua(&mut self, block: &Block) {
        for pool in block.code.split("pool = \"").skip(1).filter_map(|rest| rest.split('"').next()) {
            let connector =
                format!("return {{ command = {{ 'fake' }}, family = '{pool}', tier = 3, state = {{ '~/.fake' }} }}");
            write(&self.project.state.join(format!("connectors/{pool}.lua")), connector);
        }
        match block.title().split(' ').collect::<Vec<_>>()[..] {
            ["connector"] => {
                write(&self.project.state.join("connectors/mine.lua"), block.code);
                self.project
                    .sh("cp \"$PATH/fake\" \"$PATH/my-agent\" && sed -i 's/echo >> [^ ]*$//' \"$PATH/my-agent\"");
                self.must_succeed(block, &["run", "--pool", "mine", "Say hello"]);
            }
            _ if block.code.contains("recognises =") => {
                let [home, config, state] = [(); 3].map(|()| self.project.state.clone());
                write(&config.join("connectors/codecs/fake.lua"), block.code);
                let connectors = swarm::script::load_connectors(&swarm::config::Dirs { home, config, state }).unwrap();
                self.faults.extend(connectors["fake"].codec().err().map(|error| format!("{error:#}")));
            }
            ["swarm", "script", file, ..] => {
                self.project.write(file, block.code);
                self.shell(&[block.title().into()]);
            }
            [file] if file.ends_with(".lua") => {
                self.project.write(file, block.code);
                self.must_succeed(block, &[if file.ends_with("_test.lua") { "test" } else { "check" }, file]);
            }
            _ => self.must_succeed(block, &["script", &self.project.save(block.code)]),
        }
    }

    /// A config is only parsed, since using it would call the servers that it names.
    fn toml(&mut self, block: &Block) {
        if block.title() == "swarm.toml" || block.code.contains("[allow]") || block.code.contains("[libraries") {
            self.project.write("swarm.toml", block.code);
            self.must_succeed(block, &["lib", "list"]);
        } else if let Err(error) = toml::from_str::<swarm::config::Config>(block.code) {
            self.faults.push(error.to_string());
        }
    }

    /// One shell runs the block, so that a variable lasts to its end.
    fn shell(&mut self, commands: &[String]) {
        let calls_swarm = |line: &&String| line.starts_with("swarm ") || line.contains("$(swarm ");
        let commands: Vec<_> = commands.iter().filter(|line| self.is_tutorial || calls_swarm(line)).collect();
        let log = self.project.outside("log");
        let step = |(index, line): (usize, &&String)| {
            let line = &line.replace(" /tmp/", &format!(" {}", self.project.outside("tmp-").display()));
            // Inside a run, swarm parses its arguments and then refuses.
            let line = if is_pattern(line) {
                format!("(export SWARM_DEPTH=9; {}\n)", line.replace(" ID", " 1"))
            } else {
                line.to_string()
            };
            format!(
                ": > ~/.fake/calls; {{ {line}\n}} > {}{index} 2>&1; echo $? $(wc -l < ~/.fake/calls)\n",
                log.display()
            )
        };
        let script: String = commands.iter().enumerate().map(step).collect();
        let ran: Ran = self.project.command("timeout").args(["100", "sh", "-c", &script]).output().unwrap().into();
        let mut endings = ran.stdout.lines();
        for (index, line) in commands.iter().enumerate() {
            let output = fs::read_to_string(format!("{}{index}", log.display())).unwrap_or_default();
            let (code, calls) = endings.next().and_then(|ending| ending.split_once(' ')).unwrap_or(("never", ""));
            let is_sound = match line.split_once("# exits ") {
                Some((_, stated)) => code == stated,
                None if self.is_tutorial => code == "0",
                None if is_pattern(line) => !output.contains("try '--help'"),
                None if code == "2" => LACKING.iter().any(|words| output.contains(words)),
                // The fake agent cannot play every part, so a run that got as far as calling it may fail.
                None => code == "0" || code == "3" || (code == "1" && calls != "0"),
            };
            self.faults.extend((!is_sound).then(|| format!("`{line}` exits {code}:\n{output}{}", ran.stderr)));
        }
    }
}

/// It cannot run as it stands: it names a server or a place outside the scratch project, or has a word such as `RUN` for the reader to fill in.
fn is_pattern(line: &str) -> bool {
    let is_blank = |word: &String| word.len() > 1 && word.chars().all(|c| c.is_ascii_uppercase());
    let is_elsewhere = |word: &String| word.contains("://") || (word.starts_with('/') && !word.starts_with("/tmp/"));
    shell_words::split(line).unwrap().iter().any(|word| is_elsewhere(word) || is_blank(word))
}
