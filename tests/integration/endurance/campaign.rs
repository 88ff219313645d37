//! Kills the host at seeded random moments of a workflow that uses every kind of effect, and counts what goes wrong.
//!
//! `SWARM_TEST_KILLS=1000 cargo test --test integration campaign -- --nocapture` is the full campaign.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Project, Ran};

const SCRIPT: &str = r#"
local inputs = swarm.inputs { spoil = { type = "boolean" } }
swarm.workflow {
  allow = { write = { "out/**" }, external = { "sh" }, network = true },
  limits = { agents = 100 },
  gates = {
    whole = { check = { "sh", "-c", "test $(cat out/*-a out/*-b | wc -l) = 14 && test -e out/last" } },
    review = { review = "It is fine." },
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
swarm.exec({ "sh", "-c", "echo x >> ~/outward" }, { external = true })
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

/// Answers as a careful person would: by looking at whether the action happened.
fn settle_doubt(project: &Project, paused: &Ran) {
    let wait: &Value = &paused.report["waiting"][0];
    assert_eq!(wait["kind"], "unknown_outcome", "{}", paused.stdout);
    let answer = if project.home.join("outward").exists() { "skip" } else { "repeat" };
    project.swarm(&["answer", paused.report["run"].as_str().unwrap(), &wait["id"].to_string(), answer]);
}

/// Runs the workflow to its end, and returns the number of kills and the time that its last invocation took.
fn one_run(random: &mut fastrand::Rng, span: Option<Duration>, faults: &mut Faults) -> (u32, Duration) {
    let project =
        Project::new().with(".gitignore", "cache\n").with("workflows/named.lua", "return 'return ' .. swarm.now()");
    let project = project.with_agent("a", AGENT).with_config("allow = ['external:sh', 'network']");
    // Some runs undo what a gate has passed, and must then fail.
    let (spoil, mut paid) = (random.u8(..4) == 0, BTreeMap::new());
    let input = format!("--input=spoil={spoil}");
    let (script, mut kills, mut finished) = (project.save(SCRIPT), 0, BTreeMap::new());
    let reader = project.outside("reader.lua").display().to_string();
    std::fs::write(&reader, "return 1").unwrap();
    let mut id = None::<String>;
    loop {
        let began = Instant::now();
        let run = project.start(&id.as_ref().map_or(vec!["script", &script, &input], |id| vec!["resume", id]));
        if let Some(span) = span.filter(|_| kills < 6) {
            // The moment of the kill is the subject here, so this is a sleep and not a wait for an event.
            std::thread::sleep(span.mul_f64(random.f64()));
            run.signal(Signal::KILL);
        }
        let ran = run.wait();
        let (took, deadline) = (began.elapsed(), Instant::now() + Duration::from_secs(10));
        kills += u32::from(ran.code.is_none());
        let survivors = || project.processes().len() + project.keepers();
        while survivors() > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        faults.surviving_processes += survivors();
        let listed = project.swarm(&["runs", "--all"]).report;
        id = id.or_else(|| listed[0]["run"].as_str().map(Into::into));
        let Ok((rows, done)) = journal(&project).map_err(|_| faults.unreadable_stores += 1) else {
            return (kills, took);
        };
        faults.finished_effects_repeated += finished.iter().filter(|(key, then)| rows.get(*key) != Some(*then)).count();
        finished = done.into_iter().map(|key| (key.clone(), rows[&key])).collect();
        let paid_before = std::mem::replace(&mut paid, paid_calls(&project));
        faults.finished_effects_repeated +=
            paid_before.iter().filter(|(name, then)| paid.get(*name) != Some(*then)).count();
        if ran.code == Some(3) {
            settle_doubt(&project, &ran);
        } else if ran.code.is_some() {
            match ran.code == Some(0) {
                true => {
                    faults.false_verified +=
                        usize::from(spoil || project.snapshot().len() != 19 || halves(&project) > 0)
                }
                false => assert!(spoil && ran.report["error"]["kind"] == "gate", "{ran:?}"),
            }
            assert!(paid.len() == 3 && paid.values().all(|calls| *calls > 0), "{paid:?}");
            faults.half_landed_changes += halves(&project);
            faults.outward_actions_repeated +=
                std::fs::read_to_string(project.home.join("outward")).unwrap().lines().count() - 1;
            return (kills, took);
        } else if id.is_some() && random.bool() {
            // Any run completes a pending landing before it looks at the checkout.
            project.swarm(&["script", &reader]).expect("finished");
            faults.half_landed_changes += halves(&project);
        }
    }
}

#[test]
fn kills_at_random_moments_lose_nothing_and_repeat_nothing() {
    let wanted: u32 = std::env::var("SWARM_TEST_KILLS").map_or(20, |kills| kills.parse().unwrap());
    let (mut random, mut faults, mut kills, mut runs) = (fastrand::Rng::with_seed(1), Faults::default(), 0, 0);
    let (_, span) = one_run(&mut random, None, &mut faults);
    while kills < wanted {
        kills += one_run(&mut random, Some(span.mul_f64(0.7)), &mut faults).0;
        runs += 1;
    }
    println!("{kills} kills over {runs} runs: {faults:?}");
    assert_eq!(faults, Faults::default());
}
