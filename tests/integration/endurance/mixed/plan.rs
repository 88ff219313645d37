//! Generates a Make project, a script that edits it, and what a person does at each point where that script is held.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::{
    endurance::person::{Act, FIRST_LINE},
    support::Project,
};

/// Jobs edit lines of these, and the person edits others.
pub const SHARED: [&str; 3] = ["src/m0.txt", "src/m1.txt", "src/m2.txt"];
/// No job writes it.
pub const OWN: &str = "src/own.txt";
/// Those that are there from the start.
const TRACKED: [&str; 4] = [SHARED[0], SHARED[1], SHARED[2], OWN];
pub const SAVED: [&str; 5] = [SHARED[0], SHARED[1], SHARED[2], OWN, "src/draft.txt"];
const SLOTS: usize = 16;

/// Where the check is held, as opposed to the numbered points.
pub const IN_CHECK: &str = "check";

const MAKEFILE: &str = "\
OBJECTS = $(patsubst src/%.txt,build/%.o,$(sort $(wildcard src/*.txt)))
all: objects dist/all
objects: $(OBJECTS)
show: all
\tcat $(OBJECTS) dist/all
clean:
\trm -rf build
build:
\tmkdir build; TAG
build/%.o: src/%.txt | build
\tcat $< > $@
dist/all: build/m0.o build/m1.o build/m2.o
\tmkdir -p dist; cat $^ > build/all; mv build/all $@
.DELETE_ON_ERROR:
";

/// It prints the files that it was shown and what it built of them, so one stale object changes its output.
const CHECK: &str = r#"find . -name .git -prune -o -type f -print | grep -Ev "^./($1)/" | sort | xargs tail -v -n +1
echo '==> built'
hold check
built=$(make -s show 2>/dev/null) || exit 2
echo "$built"
case $built in *FAIL*) exit 1; esac"#;

/// `put FILE SLOT VALUE`. It refuses a file that is half saved.
const PUT: &str = r#"text=$(sed "s/^$2 .*/$2 $3/" "$1"); case $text in *end) echo "$text" > "$1";; *) exit 1; esac"#;

/// After an interruption it starts again, from what git says that it was given.
const AGENT: &str = r#"prompt=$(cat)
    case $prompt in *interrupted*) git reset -q --hard; git clean -fdq; esac
    sh -ec "$(printf '%s\n' "$prompt" | grep -m 1 '^true;')" >&2; echo done"#;

const PRELUDE: &str = r#"
local W = { write = { "src/**", "dist/**" } }
local function sh(script, options) swarm.exec({ "sh", "-ec", script }, options) end
local function step(work)
  local ok, failure = pcall(work)
  if not ok and not tolerated[failure.kind] then error(failure) end
end
"#;

#[derive(Clone, Debug)]
pub struct Point {
    pub name: String,
    pub acts: Vec<Act>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub is_staged: bool,
    /// An earlier run has left its gate's caches.
    pub is_warm: bool,
    has_cache_tag: bool,
    has_output: bool,
    /// What the person does before the run.
    pub before: Vec<Act>,
    pub points: Vec<Point>,
    pub steps: Vec<String>,
    /// The sources after all steps, if the person did nothing.
    pub sources: BTreeMap<String, String>,
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [is_staged, is_warm, has_cache_tag, has_output] = [4, 3, 2, 3].map(|one_in| rng.u8(..one_in) == 0);
        let honest = |_| match rng.u8(..5) {
            0 | 1 => Act::save(&mut rng, &SAVED),
            2 => Act::Commit,
            _ => Act::Build,
        };
        let (before, sources) = ((0..3).map(honest).collect(), first_sources());
        let (points, steps) = Default::default();
        let plan = Self { is_staged, is_warm, has_cache_tag, has_output, before, points, steps, sources };
        let mut generator = Generator { rng, plan, edits: 0, broken: Vec::new(), has_stash: false };
        generator.pause();
        (0..generator.rng.u8(3..6)).for_each(|_| generator.step());
        generator.pause();
        generator.point(Some(IN_CHECK), true);
        generator.plan
    }

    /// For a script that changes no source, in a checkout that has been built.
    pub fn written(steps: &[&str], points: &[(&str, &[Act])]) -> Self {
        let points = points.iter().map(|(name, acts)| Point { name: (*name).into(), acts: acts.to_vec() }).collect();
        let steps = steps.iter().map(|step| (*step).into()).collect();
        Self { before: vec![Act::Build], points, steps, sources: first_sources(), ..Self::default() }
    }

    /// Folders that are no part of a revision, as a pattern for `grep -E`.
    pub fn environment(&self) -> &'static str {
        if self.has_output { "build" } else { "build|dist" }
    }

    pub fn header(&self) -> String {
        let (output, environment) = (if self.has_output { ", 'dist/**'" } else { "" }, self.environment());
        format!(
            "swarm.workflow {{ allow = {{ write = {{ 'src/**'{output} }} }}, limits = {{ agents = 100 }},
               gates = {{ check = {{ check = {{ 'check', '{environment}' }} }} }} }}"
        )
    }

    /// The script goes on past a step that fails with one of the `tolerated` kinds.
    pub fn script(&self, tolerated: &[&str]) -> String {
        let tolerated: String = tolerated.iter().map(|kind| format!("{kind} = true, ")).collect();
        let steps: String = self.steps.iter().map(|step| format!("step(function() {step} end)\n")).collect();
        let prelude = if self.has_output { PRELUDE.into() } else { PRELUDE.replace(", \"dist/**\"", "") };
        format!("{}\nlocal tolerated = {{ {tolerated}}}{prelude}{steps}", self.header())
    }

    pub fn project(&self) -> Project {
        let tag = "echo 'Signature: 8a477f597d28d172789f06886806bc55' > build/CACHEDIR.TAG";
        let makefile = MAKEFILE.replace("TAG", if self.has_cache_tag { tag } else { "true" });
        let project = Project::new().with(".gitignore", "/build\n/dist\n").with("Makefile", makefile);
        first_sources().iter().for_each(|(path, text)| project.write(path, text));
        project.link_tool("make").expect("make is installed");
        let hold = format!("pipe={}$1; [ ! -p $pipe ] || cat $pipe", project.outside("hold-").display());
        let project = project.with_program("hold", &hold).with_program("check", CHECK).with_program("put", PUT);
        project.with_agent("a", AGENT).committed()
    }
}

fn first_sources() -> BTreeMap<String, String> {
    // Edits to lines that are next to each other would clash.
    let slots: String = (0..SLOTS).map(|slot| format!("-{slot}\nslot{slot} none\n")).collect();
    TRACKED.map(|path| (path.into(), format!("{FIRST_LINE}\n{slots}end\n"))).into()
}

#[derive(Clone, Copy)]
enum Broken {
    Line(&'static str, usize),
    File(usize),
}

struct Generator {
    rng: Rng,
    plan: Plan,
    edits: usize,
    broken: Vec<Broken>,
    has_stash: bool,
}

impl Generator {
    /// Adds a point, and gives the command that waits there.
    fn point(&mut self, name: Option<&str>, may_stash: bool) -> String {
        let (rng, mut acts) = (&mut self.rng, Vec::new());
        for _ in 0..rng.u8(1..4) {
            acts.push(match rng.u8(..10) {
                0..4 => Act::save(rng, &SAVED),
                4 if self.has_stash => Act::Pop,
                4 if may_stash => Act::Stash(None),
                5 => Act::Build,
                _ => Act::harmless(rng, &TRACKED),
            });
            match acts.last() {
                Some(Act::Stash(_)) => self.has_stash = true,
                Some(Act::Save { .. } | Act::Pop) => self.has_stash = false,
                _ => {}
            }
        }
        let name = name.map_or(self.plan.points.len().to_string(), Into::into);
        self.plan.points.push(Point { name: name.clone(), acts });
        format!("hold {name}")
    }

    fn pause(&mut self) {
        let hold = self.point(None, true);
        self.plan.steps.push(format!("sh('{hold}')"));
    }

    fn maybe_hold(&mut self) -> String {
        if self.rng.bool() { self.point(None, true) } else { "true".into() }
    }

    fn put(&mut self, file: &str, slot: usize, old: &str, new: &str) -> String {
        let text = self.plan.sources.get_mut(file).unwrap();
        *text = text.replace(&format!("slot{slot} {old}"), &format!("slot{slot} {new}"));
        format!("put {file} slot{slot} {new}")
    }

    /// Of a line that nothing else has touched.
    fn edit(&mut self) -> String {
        self.edits += 1;
        let (file, slot, breaks) = (self.rng.choice(SHARED).unwrap(), self.edits, self.rng.u8(..4) == 0);
        self.broken.extend(breaks.then_some(Broken::Line(file, slot)));
        self.put(file, slot, "none", if breaks { "FAIL" } else { "good" })
    }

    /// A job reads before it is held, or has git put its files back after that: an overlay shows the person's edits.
    fn writer(&mut self, is_landed_at_once: bool, may_hold: bool) -> String {
        let (edit, hold) = (self.edit(), if may_hold { self.maybe_hold() } else { "true".into() });
        // An output that waits to land would clash with the person's own build of it.
        let make = if is_landed_at_once || !self.plan.has_output { "make -s" } else { "make -s objects" };
        let gits = ["checkout -q .", "stash -q", "reset -q --hard", "stash -uq", "checkout -q .; git clean -fdxq"];
        let git = self.rng.choice(gits).unwrap();
        match self.rng.u8(..6) {
            0 => format!("sh('{edit}; {hold}', W)"),
            1 => format!("sh('{edit}; {make}; {hold}', W)"),
            2 => format!("sh('{make}; {edit}; {hold}', W)"),
            3 => format!("swarm.agent('true; {edit}; {make}; {hold}', W)"),
            _ => format!("swarm.agent('true; put {} slot0 FAIL; {hold}; git {git}; {edit}', W)", SHARED[0]),
        }
    }

    fn write_file(&mut self, number: usize, text: &str) -> String {
        self.plan.sources.insert(format!("src/n{number}.txt"), format!("{text}\n"));
        format!("swarm.fs.write('src/n{number}.txt', '{text}\\n')")
    }

    fn mend(&mut self, broken: Broken) -> String {
        // A stash would hold the line that is to be mended.
        if std::mem::take(&mut self.has_stash) {
            self.plan.points.last_mut().unwrap().acts.push(Act::Pop);
        }
        match broken {
            Broken::Line(file, slot) => {
                format!("sh('{}; {}', W)", self.put(file, slot, "FAIL", "fine"), self.point(None, false))
            }
            Broken::File(number) if self.rng.bool() => self.write_file(number, "fine"),
            Broken::File(number) => {
                self.plan.sources.remove(&format!("src/n{number}.txt"));
                format!("swarm.fs.remove('src/n{number}.txt')")
            }
        }
    }

    fn isolate(&mut self) -> String {
        let (is_applied, unchanged) = (self.rng.u8(..3) > 0, (self.plan.sources.clone(), self.broken.clone()));
        let (writer, gate) = (self.writer(false, true), if self.rng.bool() { "swarm.gate('check')" } else { "" });
        let hold = self.point(None, true);
        if !is_applied {
            (self.plan.sources, self.broken) = unchanged;
        }
        let end = if is_applied { "swarm.apply(change)" } else { "swarm.log(#change.files)" };
        format!("local change = swarm.isolate(function() {writer} {gate} end) sh('{hold}') {end}")
    }

    fn step(&mut self) {
        let step = match self.rng.u8(..12) {
            _ if !self.broken.is_empty() && self.rng.bool() => {
                let broken = self.broken.remove(0);
                self.mend(broken)
            }
            0..4 => self.writer(!self.plan.is_staged, true),
            4 => {
                let (number, breaks) = (self.plan.steps.len(), self.rng.bool());
                self.broken.extend(breaks.then_some(Broken::File(number)));
                self.write_file(number, if breaks { "FAIL" } else { "good" })
            }
            5 => format!("sh('make -s objects; {}')", self.maybe_hold()),
            6..9 => self.isolate(),
            9 => format!(
                "swarm.parallel {{ a = function() {} end, b = function() sh('{}', W) end, c = function() swarm.gate('check') end }}",
                self.writer(false, false),
                self.edit()
            ),
            _ => {
                self.pause();
                self.point(Some(IN_CHECK), true);
                self.plan.steps.push("swarm.gate('check')".into());
                // If the gate's result was known, the person acts here instead.
                return self.pause();
            }
        };
        self.plan.steps.push(step);
    }
}
