//! The `feature` workflow, with two shell scripts of different families for agents.

mod any_script;
mod building;
mod planning;
mod restarts;

use serde_json::{Value, json};

use crate::support::{Project, Ran};

/// Acts on the brief's `Task:` line. A test's own cases come first, and a team that does all well follows.
const AGENT: &str = r#"prompt=$(cat)
task=$(printf '%s\n' "$prompt" | sed -n 's/^Task: //p' | head -n 1); task=${task:-final}
echo "$task" >> ~/.NAME/calls; printf %s "$prompt" > "$(mktemp ~/.NAME/brief.XXXXXX)"
has() { case $prompt in *"$1"*) true;; *) false;; esac; }
report() { echo "{\"summary\":\"did $task\",\"complete\":${1:-true},\"findings\":[$2],\"blockers\":[$3],\"questions\":[$4]}"; }
verdict() { echo "{\"ok\":$1,\"summary\":\"judged\",\"concerns\":[$2]}"; }
case $task in
CASES
survey) echo '{"questions":["where?","how?"]}';;
specify) cat spec.json;;
review*|final) verdict true;;
slice*) echo done >> "${task#slice }.txt"; report;;
*) report;;
esac"#;

/// The slices `one` and `two` each write a file of their name.
fn spec() -> Value {
    let slice = |id: &str, requirement| {
        let (files, check) = ([format!("{id}.txt")], format!("test -s {id}.txt"));
        json!({ "id": id, "task": "write it", "requirements": [requirement], "files": files, "needs": [], "check": check })
    };
    json!({
        "title": "Two files",
        "sources": [],
        "requirements": [{ "id": "R1", "text": "one is there" }, { "id": "R2", "text": "two is there" }],
        "acceptance": [
            { "id": "A1", "requirements": ["R1"], "check": "grep -q done one.txt" },
            { "id": "A2", "requirements": ["R2"], "check": "grep -q done two.txt" },
        ],
        "slices": [slice("one", "R1"), slice("two", "R2")],
    })
}

fn spec_with(pointer: &str, value: Value) -> Value {
    let mut spec = spec();
    *spec.pointer_mut(pointer).unwrap() = value;
    spec
}

struct Team(Project);

impl Team {
    fn new(spec: &Value, cases: &str) -> Self {
        let agent = |name| AGENT.replace("CASES", cases).replace("NAME", name);
        Self(
            Project::new()
                .with("spec.json", spec.to_string())
                .with_agent("a", &agent("a"))
                .with_agent("b", &agent("b")),
        )
    }

    /// With no research, unless `inputs` asks for some.
    fn start(&self, inputs: &[&str]) -> crate::support::Started {
        let inputs = ["objective=two files", "streams=0"].iter().chain(inputs).flat_map(|input| ["--input", input]);
        self.0.start(&["script", "feature"].into_iter().chain(inputs).collect::<Vec<_>>())
    }

    fn run(&self, inputs: &[&str]) -> Ran {
        self.start(inputs).wait()
    }

    fn answer(&self, paused: &Ran, text: &str) -> Ran {
        let wait = paused.report["waiting"][0]["id"].to_string();
        assert_eq!(self.0.swarm(&["answer", "last", &wait, text]).code, Some(0));
        self.0.resume(&[])
    }

    /// The tasks that agents were given, sorted.
    fn calls(&self) -> Vec<String> {
        self.0.sh("cat ~/.?/calls | sort").lines().map(Into::into).collect()
    }

    fn count(&self, task: &str) -> usize {
        self.calls().iter().filter(|called| called.starts_with(task)).count()
    }

    /// Those whose task begins with `task`.
    fn briefs(&self, task: &str) -> Vec<String> {
        let paths = self.0.sh("ls ~/.?/brief.*");
        let briefs = paths.lines().map(|path| std::fs::read_to_string(path).unwrap());
        briefs.filter(|brief| brief.contains(&format!("Task: {task}"))).collect()
    }

    fn files(&self) -> String {
        self.0.sh("echo *.txt").trim().into()
    }
}

/// Checks that the run is paused, with a question that holds `words`.
#[track_caller]
fn blocked(run: Ran, words: &str) -> Ran {
    let run = run.expect("paused");
    assert!(run.report["waiting"][0]["message"].as_str().unwrap().contains(words), "{}", run.stdout);
    run
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn the_whole_arc_from_incomplete_research_to_the_handoff() {
    let cases = r#"'research 2') report false '"half of it"' '' '"which encoding?"';;
        specify) if has 'name the files'; then sed 's/Two files/Second/' spec.json; else cat spec.json; fi;;
        review*) if has Second; then verdict true; else verdict false '"name the files"'; fi;;
        'slice two') echo draft > two.txt; report;;
        repair) echo done > two.txt; report;;"#;
    let team = Team::new(&spec(), cases);
    team.0.sh("git init -q; git add -A; git commit -qm first");
    let run = team.run(&["streams=2", "check=test -e one.txt"]).expect("verified").report;
    let handoff = &run["value"];
    assert_eq!(column(&handoff["research"], "state"), json!(["complete", "partial"]));
    assert_eq!(column(&handoff["versions"], "state"), json!(["rejected", "accepted"]));
    assert_eq!(column(&handoff["slices"], "changed"), json!([["one.txt"], ["two.txt"]]));
    assert_eq!(
        handoff["repairs"],
        json!([{ "failed": ["accept A2"], "slices": ["two"], "changed": ["two.txt"], "said": "did repair", "complete": true }])
    );
    assert_eq!(
        json!([handoff["plan"], handoff["open_questions"]]),
        json!([handoff["versions"][1]["plan"], ["which encoding?"]])
    );
    assert_eq!(
        run["gates"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["accept A1", "accept A2", "check", "final review"]
    );
    assert_eq!((team.calls().len(), team.0.sh("git rev-list --count HEAD")), (12, "1\n".into()));
    assert_eq!(team.0.evidence_of("last")["holds"], true);
    team.0.swarm(&["verify", "last"]).expect("verified");
}

#[test]
fn another_script_can_call_it() {
    let team = Team::new(&spec(), "");
    let caller = "swarm.workflow { allow = { write = '**' } }
        swarm.call('feature', { inputs = { objective = 'two files', streams = 0 }, allow = { write = '**' } })";
    assert_eq!(team.0.script(caller).code, Some(0));
    assert_eq!(team.files(), "one.txt two.txt");
}
