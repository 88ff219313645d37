//! Kills the host at seeded random moments of a workflow that uses every kind of effect, and of the `apply` and `undo`
//! that follow it, and counts what goes wrong.
//!
//! `SWARM_TEST_KILLS=1000 cargo test --test integration campaign -- --nocapture` is the full campaign.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use rustix::process::Signal;

use crate::support::{Project, Ran};

const SCRIPT: &str = r#"
local inputs = swarm.inputs { spoil = { type = "boolean" }, staged = { type = "boolean" } }
swarm.workflow {
  allow = { write = { "out/**" }, external = { "sh" }, network = true },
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

#[derive(Debug, Default, PartialEq)]
struct Faults {
    finished_effects_repeated: usize,
    outward_actions_repeated: usize,
    half_landed_changes: usize,
    surviving_processes: usize,
    unreadable_stores: usize,
    false_verified: usize,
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

fn halves(project: &Project) -> usize {
    let files = project.snapshot();
    let is_half = |name: &&str| match name.strip_suffix("-a").or(name.strip_suffix("-b")) {
        Some(stem) => ["-a", "-b"].iter().any(|side| project.read(&format!("{stem}{side}")).as_deref() != Some("x\n")),
        None => name.contains(".swarm-"),
    };
    files.keys().filter_map(|path| path.to_str()).filter(is_half).count()
}

/// How many files a whole run lands.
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

struct Campaign {
    random: fastrand::Rng,
    faults: Faults,
    /// For the workflow, `apply` and `undo`: how long it took the first time that it was left alone.
    spans: BTreeMap<&'static str, Duration>,
    kills: BTreeMap<&'static str, u32>,
}

impl Campaign {
    fn invoke(&mut self, project: &Project, part: &'static str, arguments: &[&str], may_kill: bool) -> Ran {
        let (began, run) = (Instant::now(), project.start(arguments));
        if let Some(span) = self.spans.get(part).filter(|_| may_kill) {
            // The moment of the kill is the subject here, so this is a sleep and not a wait for an event.
            std::thread::sleep(span.mul_f64(0.7 * self.random.f64()));
            run.signal(Signal::KILL);
        }
        let ran = run.wait();
        if ran.code.is_some() {
            self.spans.entry(part).or_insert(began.elapsed());
        }
        *self.kills.entry(part).or_default() += u32::from(ran.code.is_none());
        self.faults.surviving_processes += survivors(project);
        ran
    }

    /// Runs the workflow to its end. Returns its id if it was verified.
    fn work(&mut self, project: &Project, spoil: bool, staged: bool) -> Option<String> {
        let (script, inputs) =
            (project.save(SCRIPT), [format!("--input=spoil={spoil}"), format!("--input=staged={staged}")]);
        let start: Vec<_> =
            ["script", &script, &inputs[0], &inputs[1]].into_iter().chain(staged.then_some("--stage")).collect();
        let (mut id, mut kills, mut approvals) = (None::<String>, 0, 0);
        let (mut finished, mut paid) = (BTreeMap::new(), BTreeMap::new());
        loop {
            let arguments = id.as_ref().map_or(start.clone(), |id| vec!["resume", id]);
            let ran = self.invoke(project, "workflow", &arguments, kills < 6);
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
                    }
                }
                Some(3) => {
                    approvals += usize::from(attend(project, &ran));
                    assert!(approvals < 10, "an approval does not hold: {ran:?}");
                }
                Some(code) => {
                    assert!(code == 0 || spoil && ran.report["error"]["kind"] == "gate", "{ran:?}");
                    let is_whole = staged || project.snapshot().len() == WHOLE + 4 && halves(project) == 0;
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
    fn move_whole(&mut self, project: &mut Project, verb: &'static str, id: &str, files: usize) {
        for kills in 0.. {
            // The files move in so short a time that a kill by the clock seldom falls among them.
            if kills == 0 {
                project.env.insert("SWARM_CRASH_AT".into(), format!("landing:{}", self.random.usize(1..=2 * WHOLE)));
            }
            let ran = self.invoke(project, verb, &[verb, id], (1..3).contains(&kills));
            project.env.remove("SWARM_CRASH_AT");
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
        let mut project = project.with_agent("a", AGENT).with_config("allow = ['external:sh', 'network']");
        let before = project.snapshot();
        let Some(id) = self.work(&project, spoil, staged) else { return };
        if staged {
            self.move_whole(&mut project, "apply", &id, WHOLE);
        }
        self.move_whole(&mut project, "undo", &id, 0);
        assert_eq!(project.snapshot(), before);
    }
}

#[test]
fn kills_at_random_moments_lose_nothing_and_repeat_nothing() {
    let wanted: u32 = std::env::var("SWARM_TEST_KILLS").map_or(20, |kills| kills.parse().unwrap());
    let (random, faults) = (fastrand::Rng::with_seed(1), Faults::default());
    let mut campaign = Campaign { random, faults, spans: BTreeMap::new(), kills: BTreeMap::new() };
    let mut runs = 0;
    while runs == 0 || campaign.kills["workflow"] < wanted {
        // Some runs undo what a gate has passed, and must then fail.
        campaign.one_run(runs % 4 == 2, runs % 3 == 0);
        runs += 1;
    }
    println!("kills in {runs} runs: {:?}; {:?}", campaign.kills, campaign.faults);
    assert_eq!(campaign.faults, Faults::default());
}
