//! Kills the host at seeded random moments of a workflow that uses every kind of effect, and of the `apply` and `undo`
//! that follow it, and counts what goes wrong. All the while a person saves files, builds and commits.
//!
//! `SWARM_TEST_KILLS=1000 cargo test --test integration campaign -- --nocapture` is the full campaign.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::person::{Act, FIRST_LINE, Person, beside};
use crate::support::{Project, Ran};

const SCRIPT: &str = r#"
local inputs = swarm.inputs { spoil = { type = "boolean" }, staged = { type = "boolean" } }
swarm.workflow {
  allow = { write = { "out/**", "shared" }, external = { "sh" }, network = true },
  limits = { agents = 100 },
  gates = {
    whole = { check = { "sh", "-c", "test $(cat out/*-a out/*-b | wc -l) = 14 && test -e out/last" } },
    review = { review = "It is fine." },
    signed = { approval = "Ship it?" },
  },
}
local W = { write = "out/**" }
local function pair(name)
  return ("mkdir -p out; echo x >> out/%s-a; (setsid sleep 600 &); echo x >> out/%s-b"):format(name, name)
end
swarm.exec({ "sed", "-i", "$s/$/ and the run/", "shared" }, { write = "shared" })
swarm.map({ 1, 2, 3 }, function(item)
  local answer = swarm.agent(pair("agent" .. item), W)
  if item == 1 then swarm.review("It is fine.", { subject = swarm.agent("followup", { session = answer.session }) }) end
  swarm.cas.get(swarm.cas.put(item .. swarm.now()))
end)
swarm.parallel {
  command = function() swarm.exec({ "sh", "-c", pair("command") }, W) end,
  isolate = function() swarm.apply(swarm.isolate(function() swarm.exec({ "sh", "-c", pair("isolate") }, W) end)) end,
  child = function() swarm.expand(("swarm.exec({ 'sh', '-c', %q }, { write = 'out/**' })"):format(pair("child")), { allow = W }) end,
  race = function()
    swarm.race {
      quick = function() swarm.exec({ "sh", "-c", pair("race") }, W) end,
      slow = function() swarm.exec({ "sh", "-c", "echo x >> out/race-a; sleep 600" }, W) end,
    }
  end,
  layer = function() swarm.exec { "sh", "-c", "mkdir -p cache; echo x > cache/x" } swarm.sleep(0.01) end,
  named = function() swarm.check(swarm.call("named")) swarm.router.pick {} swarm.router.pools() end,
  online = function() swarm.exec({ "true" }, { network = true }) end,
}
if not inputs.staged then swarm.exec({ "sh", "-c", "echo x >> ~/outward" }, { external = true }) end
swarm.add_gate("added", { check = { "test", "-e", "out/last" } })
swarm.ask("Go on?", { default = "yes", timeout = 0.01 })
swarm.fs.write("out/gone", #swarm.fs.list("out/*") .. swarm.fs.read("out/race-a") .. #swarm.steering() .. swarm.budget().depth)
swarm.fs.remove("out/gone")
swarm.fs.write("out/last", "x")
assert(swarm.gate("whole").ok)
if inputs.spoil then swarm.fs.remove("out/last") end
"#;

const AGENT: &str = r#"prompt=$(cat)
    case $prompt in *reviewing*) echo '{"ok":true,"summary":"","concerns":[]}'; exit;; *followup*) echo done; exit;; esac
    printf '%s\n' "$prompt" | grep -o -m 1 'agent[0-9]-a' >> ~/.a/calls
    case $prompt in *interrupted*) sh -c "$(printf '%s\n' "$prompt" | grep -m 1 '^mkdir' | sed 's/>>/>/g')"; echo done;; *) sh -c "$prompt"; echo done;; esac"#;

/// The person builds in the folder that one of the commands leaves as a layer.
const MAKEFILE: &str = "cache/own: own\n\tmkdir -p cache; cp own $@\nclean:\n\trm -rf cache\n";

#[derive(Debug, Default, PartialEq)]
struct Faults {
    finished_effects_repeated: usize,
    outward_actions_repeated: usize,
    half_landed_changes: usize,
    surviving_processes: usize,
    unreadable_stores: usize,
    false_verified: usize,
    lost_edits: usize,
}

type Key = Vec<u8>;

/// How many rows each request has, and the requests whose work the journal holds.
fn journal(project: &Project) -> rusqlite::Result<(BTreeMap<Key, usize>, BTreeSet<Key>)> {
    let (mut rows, mut finished) = (BTreeMap::new(), BTreeSet::new());
    let journal = rusqlite::Connection::open(project.state.join("journal.db"))?;
    let sound: String = journal.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
    if sound != "ok" {
        return Err(rusqlite::Error::InvalidQuery);
    }
    // A check or a review may be needed again for the verdict, under the same key.
    let sql = "SELECT key, coalesce(receipt, proposal, 'abandoned') NOT LIKE '%abandoned%' FROM effects WHERE task != 'verdict'";
    for row in journal.prepare(sql)?.query_map([], |row| Ok((row.get::<_, Vec<u8>>(0)?, row.get::<_, bool>(1)?)))? {
        let (key, is_finished) = row?;
        *rows.entry(key.clone()).or_default() += 1;
        finished.extend(is_finished.then_some(key));
    }
    Ok((rows, finished))
}

/// How often each writing agent that has finished was started, by the agent's own count.
fn paid_calls(project: &Project) -> BTreeMap<&'static str, usize> {
    let calls = std::fs::read_to_string(project.home.join(".a/calls")).unwrap_or_default();
    let has_landed = |name: &&str| project.read(&format!("out/{name}")).is_some();
    ["agent1-a", "agent2-a", "agent3-a"]
        .into_iter()
        .filter(has_landed)
        .map(|name| (name, calls.matches(name).count()))
        .collect()
}

/// The workspace, less `.git` and what the person builds.
fn outside_git(project: &Project) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    project.snapshot().into_iter().filter(|(path, _)| !path.starts_with(".git") && !path.starts_with("cache")).collect()
}

fn halves(project: &Project) -> usize {
    let files = outside_git(project);
    let is_half = |name: &&str| match name.strip_suffix("-a").or(name.strip_suffix("-b")) {
        Some(stem) => ["-a", "-b"].iter().any(|side| project.read(&format!("{stem}{side}")).as_deref() != Some("x\n")),
        None => name.contains(".swarm-"),
    };
    files.keys().filter_map(|path| path.to_str()).filter(is_half).count()
}

/// How many files a whole run lands in `out`.
const WHOLE: usize = 15;

fn landed(project: &Project) -> usize {
    std::fs::read_dir(project.workspace.join("out")).map_or(0, Iterator::count)
}

/// Any run completes a pending landing before it looks at the checkout.
fn complete_landings(project: &Project) {
    let reader = project.outside("reader.lua").display().to_string();
    std::fs::write(&reader, "return 1").unwrap();
    project.swarm(&["script", &reader]).expect("finished");
}

/// Approves, or answers as a careful person would: by looking at whether the action happened. True for an approval.
fn attend(project: &Project, paused: &Ran) -> bool {
    let (run, wait) = (paused.report["run"].as_str().unwrap(), &paused.report["waiting"][0]);
    let id = wait["id"].to_string();
    let reply = match wait["kind"].as_str() {
        Some("approval") => vec!["approve", run, &id],
        Some("unknown_outcome") if project.home.join("outward").exists() => vec!["answer", run, &id, "skip"],
        Some("unknown_outcome") => vec!["answer", run, &id, "repeat"],
        _ => panic!("{paused:?}"),
    };
    assert_eq!(project.swarm(&reply).code, Some(0));
    reply[0] == "approve"
}

/// The processes that are still there after ten seconds.
fn survivors(project: &Project) -> usize {
    let deadline = Instant::now() + Duration::from_secs(10);
    let count = || project.processes().len() + project.keepers();
    // One look can miss a process that is forked, by one that then ends, while `/proc` is being read.
    while (0..3).any(|_| count() > 0) {
        if Instant::now() > deadline {
            println!("left running: {:?}, and {} keepers", project.processes(), project.keepers());
            return count().max(1);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    0
}

struct Desk<'a> {
    project: &'a Project,
    person: Person<'a>,
    /// An approval holds for one revision, so from when it is asked for until the run ends, the sources stay the same.
    is_editing: bool,
}

impl Desk<'_> {
    fn beside(&mut self, mut random: fastrand::Rng, work: impl FnOnce() -> Ran) -> Ran {
        let step = || {
            let act = match random.choice([Act::Touch("shared"), Act::Build, Act::Clean, Act::Commit]) {
                Some(act) if !self.is_editing || random.bool() => act,
                _ => Act::save(&mut random, &["own"]),
            };
            self.person.act(act);
            std::thread::sleep(Duration::from_millis(random.u64(..40)));
        };
        beside(step, work)
    }

    /// Only with no landing pending, since one is finished unasked only where nobody has touched its files.
    fn edit_beside_the_runs_line(&mut self, random: &mut fastrand::Rng) {
        if self.is_editing {
            self.person.act(Act::save(random, &["shared"]));
        }
    }
}

struct Campaign {
    random: fastrand::Rng,
    faults: Faults,
    /// For the workflow, `apply` and `undo`: how long it took the first time that it was left alone.
    spans: BTreeMap<&'static str, Duration>,
    kills: BTreeMap<&'static str, u32>,
    saves: u32,
}

impl Campaign {
    fn invoke(
        &mut self,
        desk: &mut Desk,
        part: &'static str,
        arguments: &[&str],
        point: Option<String>,
        may_kill: bool,
    ) -> Ran {
        let (project, began) = (desk.project, Instant::now());
        let delay = self.spans.get(part).filter(|_| may_kill).map(|span| span.mul_f64(0.7 * self.random.f64()));
        let ran = desk.beside(self.random.fork(), || {
            if let Some(point) = point {
                return project.crash_at(&point, arguments);
            }
            let run = project.start(arguments);
            // The moment of the kill is the subject here, so this is a sleep and not a wait for an event.
            delay.map(std::thread::sleep).inspect(|()| run.signal(Signal::KILL));
            run.wait()
        });
        if ran.code.is_some() {
            self.spans.entry(part).or_insert(began.elapsed());
        }
        *self.kills.entry(part).or_default() += u32::from(ran.code.is_none());
        self.faults.surviving_processes += survivors(project);
        ran
    }

    /// Runs the workflow to its end. Returns its id if it was verified.
    fn work(&mut self, desk: &mut Desk, spoil: bool, staged: bool) -> Option<String> {
        let project = desk.project;
        let (script, inputs) =
            (project.save(SCRIPT), [format!("--input=spoil={spoil}"), format!("--input=staged={staged}")]);
        let start: Vec<_> =
            ["script", &script, &inputs[0], &inputs[1]].into_iter().chain(staged.then_some("--stage")).collect();
        let (mut id, mut kills, mut approvals) = (None::<String>, 0, 0);
        let (mut finished, mut paid) = (BTreeMap::new(), BTreeMap::new());
        loop {
            let arguments = id.as_ref().map_or(start.clone(), |id| vec!["resume", id]);
            let ran = self.invoke(desk, "workflow", &arguments, None, kills < 6);
            let faults = &mut self.faults;
            id = id.or_else(|| project.swarm(&["runs", "--all"]).report[0]["run"].as_str().map(Into::into));
            let (rows, done) = journal(project).map_err(|_| faults.unreadable_stores += 1).ok()?;
            faults.finished_effects_repeated +=
                finished.iter().filter(|(key, then)| rows.get(*key) != Some(*then)).count();
            finished = done.into_iter().map(|key| (key.clone(), rows[&key])).collect();
            let paid_before = std::mem::replace(&mut paid, paid_calls(project));
            faults.finished_effects_repeated +=
                paid_before.iter().filter(|(name, then)| paid.get(*name) != Some(*then)).count();
            faults.half_landed_changes += usize::from(staged && landed(project) > 0);
            match ran.code {
                None => {
                    kills += 1;
                    if id.is_some() && self.random.bool() {
                        complete_landings(project);
                        faults.half_landed_changes += halves(project);
                        desk.edit_beside_the_runs_line(&mut self.random);
                    }
                }
                Some(3) => {
                    let is_asked = ran.report["waiting"][0]["kind"] == "approval";
                    // This question may be about a revision from before their last save.
                    if is_asked && std::mem::take(&mut desk.is_editing) {
                        continue;
                    }
                    approvals += usize::from(attend(project, &ran));
                    assert!(approvals < 10, "an approval does not hold: {ran:?}");
                }
                Some(code) => {
                    assert!(code == 0 || spoil && ran.report["error"]["kind"] == "gate", "{ran:?}");
                    let is_whole = staged || landed(project) == WHOLE && halves(project) == 0;
                    faults.false_verified += usize::from(code == 0 && (spoil || approvals == 0 || !is_whole));
                    faults.finished_effects_repeated += approvals.saturating_sub(1);
                    if !staged {
                        assert!(paid.len() == 3 && paid.values().all(|calls| *calls > 0), "{paid:?}");
                        faults.half_landed_changes += halves(project);
                        faults.outward_actions_repeated +=
                            std::fs::read_to_string(project.home.join("outward")).unwrap().lines().count() - 1;
                    }
                    return id.filter(|_| code == 0);
                }
            }
        }
    }

    /// Repeats `apply` or `undo` until it ends by itself, and leaves `files` of the run's in the checkout.
    fn move_whole(&mut self, desk: &mut Desk, verb: &'static str, id: &str, files: usize) {
        let project = desk.project;
        desk.edit_beside_the_runs_line(&mut self.random);
        for kills in 0.. {
            // The files move in so short a time that a kill by the clock seldom falls among them.
            let point = (kills < 2).then(|| format!("landing:{}", self.random.usize(1..=(2 - kills) * WHOLE)));
            let ran = self.invoke(desk, verb, &[verb, id], point, (2..4).contains(&kills));
            if ran.code.is_some() {
                assert_eq!((ran.code, landed(project), halves(project)), (Some(0), files, 0), "{ran:?}");
                break;
            }
            self.faults.unreadable_stores += usize::from(journal(project).is_err());
            if self.random.bool() {
                complete_landings(project);
                self.faults.half_landed_changes +=
                    halves(project) + usize::from(![0, WHOLE].contains(&landed(project)));
            }
        }
    }

    fn one_run(&mut self, spoil: bool, staged: bool) {
        let project =
            Project::new().with(".gitignore", "cache\n").with("workflows/named.lua", "return 'return ' .. swarm.now()");
        let text = format!("{FIRST_LINE}\n\nthe project\n");
        let project = project.with("Makefile", MAKEFILE).with("own", &text).with("shared", &text).committed();
        let project = project.with_agent("a", AGENT).with_config("allow = ['external:sh', 'network']");
        project.link_tool("make").expect("make is installed");
        let mut expected = outside_git(&project);
        let mut desk = Desk { project: &project, person: Person::new(&project), is_editing: true };
        let verified = self.work(&mut desk, spoil, staged);
        desk.is_editing = true;
        if let Some(id) = &verified {
            if staged {
                self.move_whole(&mut desk, "apply", id, WHOLE);
            }
            assert!(project.read("shared").unwrap().ends_with("\nthe project and the run\n"));
            self.move_whole(&mut desk, "undo", id, 0);
            for (file, line) in desk.person.lines() {
                expected.get_mut(Path::new(file)).unwrap().1 = text.replace(FIRST_LINE, line).into();
            }
            assert_eq!(outside_git(&project), expected);
        }
        self.faults.lost_edits += desk.person.lost().len();
        self.saves += desk.person.saves();
    }
}

#[test]
fn a_landing_is_finished_after_its_recovery_was_cut_off_too() {
    for point in 1..=3 {
        let project = Project::new();
        let write =
            "swarm.exec({ 'sh', '-c', 'mkdir out; for f in a b c d; do echo $f > out/$f; done' }, { write = '**' })";
        project.script(&format!("swarm.workflow {{ allow = {{ write = {{ '**' }} }} }} {write}")).expect("finished");
        assert_eq!(project.crash_at("landing:2", &["undo", "last"]).code, None);
        assert_eq!(project.crash_at(&format!("landing:{point}"), &["undo", "last"]).code, None);
        complete_landings(&project);
        assert_eq!(project.snapshot(), BTreeMap::new(), "{point}");
    }
}

#[test]
fn kills_at_random_moments_lose_nothing_and_repeat_nothing() {
    let wanted: u32 = std::env::var("SWARM_TEST_KILLS").map_or(20, |kills| kills.parse().unwrap());
    let (random, faults) = (fastrand::Rng::with_seed(1), Faults::default());
    let mut campaign = Campaign { random, faults, spans: BTreeMap::new(), kills: BTreeMap::new(), saves: 0 };
    let mut runs = 0;
    while runs == 0 || campaign.kills["workflow"] < wanted {
        // Some runs undo what a gate has passed, and must then fail.
        campaign.one_run(runs % 4 == 2, runs % 3 == 0);
        runs += 1;
    }
    println!("kills in {runs} runs, beside {} saves: {:?}; {:?}", campaign.saves, campaign.kills, campaign.faults);
    assert_eq!(campaign.faults, Faults::default());
}
