//! Generated scripts, killed and edited at random, end as they would have uninterrupted.
//!
//! `SWARM_TEST_SEEDS=100..400` tries other seeds.

use fastrand::Rng;

use super::bot::{WRITES, project};
use crate::support::Project;

/// Writers append, so a change that landed twice would show. `edited` changes only what a resume can absorb.
const PRELUDE: &str = "
local function call(name, code, options)
  options.label = name
  options.timeout = edited and '1h' or nil
  return swarm.agent(name .. ' ' .. code, options)
end
local function write(name) return call(name, 'echo 1 >> ' .. name .. '; echo 2 >> ' .. name .. '.too', { write = { '**' } }).changed end
local function map(items, fn, concurrency)
  if edited then table.insert(items, table.remove(items, 1)) end
  local results = {}
  swarm.map(items, function(item) results[item] = fn(item) end, { concurrency = concurrency })
  return results
end
";

struct Generator {
    rng: Rng,
    names: u32,
}

impl Generator {
    /// A Lua expression, in which `p` is a prefix that tells the items of enclosing maps apart.
    fn expression(&mut self, depth: u32) -> String {
        self.names += 1;
        let name = format!("p .. 'n{}'", self.names);
        let choice = if depth == 0 { self.rng.u8(0..7) } else { self.rng.u8(5..14) };
        let concurrency = self.rng.u8(1..4);
        let mut inner = || self.expression(depth - 1);
        match choice {
            0 => format!("call({name}, '', {{}}).text"),
            1 => format!("call({name} .. (edited and 'e' or ''), '', {{}}).text"),
            2 => format!("call({name}, 'touch lost; exit 1', {{ try = true, write = {{ '**' }} }}).error.kind"),
            3 => format!("swarm.exec({{ 'sh', '-c', 'echo 1 >> ' .. {name} }}, W).changed"),
            4 => format!("(swarm.fs.write({name}, 'text') or swarm.fs.read({name}))"),
            5 => format!("write({name})"),
            6 => format!("{{ write({name}), swarm.exec({{ 'cat', {name} }}).stdout }}"),
            7 => format!("{{ {}, {} }}", inner(), inner()),
            8 => format!("map({{ p .. 'a', p .. 'b', p .. 'c' }}, function(p) return {} end, {concurrency})", inner()),
            9 => format!(
                "swarm.parallel {{ x = function() return {} end, y = function() return {} end }}",
                inner(),
                inner()
            ),
            10 => format!(
                "(function() local t = swarm.spawn({name}, function() return {} end) return {{ {}, t:await() }} end)()",
                inner(),
                inner()
            ),
            11 => format!(
                "(function(c) swarm.apply(c) return c.value end)(swarm.isolate(function() return {} end))",
                inner()
            ),
            12 => format!("swarm.isolate(function() return {} end).files", inner()),
            _ => format!(
                "(swarm.race {{ wins = function() return {} end, fails = function() write({name}) error('no') end,
                   hangs = function() call({name} .. 'h', 'touch lost; sleep 600', {{}}) end }})",
                inner()
            ),
        }
    }
}

/// Each call takes its own time, which differs between projects.
fn jittery(rng: &mut Rng) -> Project {
    let project = project();
    for prefix in ["", "a", "b", "c"] {
        (1..16).for_each(|number| project.set(&format!("delay-{prefix}n{number}"), &format!("0.0{}", rng.u8(0..5))));
    }
    project
}

fn check(seed: u64) {
    let mut generator = Generator { rng: Rng::with_seed(seed), names: 0 };
    let body = format!("local p = '' return {{ {}, {} }}", generator.expression(2), generator.expression(2));
    let script = |edited: bool| format!("{WRITES}local edited = {edited}{PRELUDE}{body}");
    let (mut rng, mut edited) = (generator.rng, false);
    let project = jittery(&mut rng);
    let (path, mut done) = (project.save(&script(false)), Vec::new());
    let mut invoke = |point: &str| {
        let arguments = if project.has_run() { &["resume", "last", "--edited"][..] } else { &["script", &path] };
        let ran = project.crash_at(point, arguments);
        let repeated: Vec<_> = project.calls().into_iter().filter(|name| done.contains(name)).collect();
        assert_eq!(repeated, [""; 0], "seed {seed}, {point}: {body}");
        project.take_calls();
        done = project.finished();
        ran
    };
    for _ in 0..3 {
        let point =
            if rng.u8(0..3) == 0 { format!("landing:{}", rng.u8(1..12)) } else { format!("journal:{}", rng.u8(1..24)) };
        let ran = invoke(&point);
        assert!(ran.code.is_none_or(|code| code == 0), "seed {seed}, {point}: {body}\n{ran:?}");
        edited |= rng.u8(0..4) == 0;
        project.save(&script(edited));
    }
    let resumed = invoke("never");
    let reference = jittery(&mut rng);
    let expected = reference.script(&script(edited)).expect("finished").report;
    for field in ["status", "value", "changed"] {
        assert_eq!(resumed.report[field], expected[field], "seed {seed}: {body}\n{resumed:?}");
    }
    assert_eq!(project.snapshot(), reference.snapshot(), "seed {seed}: {body}");
    assert_eq!(invoke("never").report["effects"]["ran"], 0, "seed {seed}: {body}");
}

#[test]
fn a_resumed_run_gives_the_uninterrupted_result_and_repeats_nothing() {
    let seeds = std::env::var("SWARM_TEST_SEEDS").unwrap_or("0..6".into());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(check);
}
