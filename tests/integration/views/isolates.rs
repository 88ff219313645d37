//! `isolate`, `apply` and `race`.

use super::*;
use serde_json::json;

#[test]
fn effects_in_an_isolate_see_each_other_and_land_only_through_apply() {
    let project = Project::new().with("gone", "x");
    let body = "local change = swarm.isolate(function()
          swarm.fs.write('a', 'one')
          sh('cat a a > b; rm gone', all)
          return { swarm.fs.read('b'), swarm.fs.list('**'), out('ls') }
        end)
        local before = out('ls')
        swarm.apply(change)
        return { change.value, change.files, change.diff:find('+oneone', 1, true) ~= nil, before, out('ls') }";
    let inside = json!(["oneone", ["a", "b"], "a\nb\n"]);
    assert_eq!(value(&project, body), json!([inside, ["a", "b", "gone"], true, "gone\n", "a\nb\n"]));
}

#[test]
fn an_inner_isolate_applies_to_the_outer_one() {
    let project = Project::new();
    let body = "local outer = swarm.isolate(function()
          swarm.fs.write('a', 'outer')
          swarm.isolate(function() swarm.fs.write('dropped', '') end)
          swarm.apply(swarm.isolate(function() sh('cp a b; rm a', all) end))
          return out('ls; cat b')
        end)
        return { outer.value, outer.files }";
    assert_eq!(value(&project, body), json!(["b\nouter", ["b"]]));
    assert!(files(&project).is_empty());
}

#[test]
fn a_folder_removed_in_an_isolate_is_gone_there() {
    let project = Project::new().with("dir/deep/a", "a").with("b", "b");
    let body = "return swarm.isolate(function()
          sh('rm -r dir', all)
          local gone = out('ls')
          sh('mkdir dir; touch dir/new', all)
          return { gone, out('ls dir') }
        end).value";
    assert_eq!(value(&project, body), json!(["b\n", "new\n"]));
}

#[test]
fn best_of_n_lands_only_the_candidate_whose_gate_passed() {
    let project = Project::new().with("answer", "0");
    let body = "local tries = swarm.map({ '1', '42', '7' }, function(guess)
          return swarm.isolate(function() swarm.fs.write('answer', guess) return swarm.gate('right').ok end)
        end)
        for _, try in ipairs(tries) do if try.value then swarm.apply(try) end end";
    let header = format!("{WRITE_ALL}, gates = {{ right = {{ check = {{ 'grep', '-qx', '42', 'answer' }} }} }}");
    project.script(&lua(&header, body)).expect("verified");
    assert_eq!(project.read("answer").unwrap(), "42");
    project.write("answer", "0");
    project.script(&lua(&header, &body.replace("swarm.apply(try)", ""))).expect("failed");
}

#[test]
fn a_race_lands_its_winner_and_stops_the_rest() {
    let project = Project::new();
    let body = "return swarm.map({ 'x', 'y' }, function(item)
          local value, key = swarm.race {
            failing = function() swarm.fs.write(item .. '-failing', '') sh('false') end,
            slow = function() swarm.fs.write(item .. '-slow', '') sh('sleep 600') end,
            nested = function() return (swarm.race { only = function() sh('touch ' .. item, all) return item end }) end,
          }
          return value .. key
        end)";
    assert_eq!(value(&project, body), json!(["xnested", "ynested"]));
    assert_eq!(project.sh("ls"), "x\ny\n");
    wait_until("nothing is left", || project.processes().is_empty());
}

#[test]
fn a_long_isolate_keeps_every_step() {
    let body = "return swarm.isolate(function()
          for n = 1, 80 do
            swarm.fs.write('dir/' .. n, '')
            swarm.fs.remove('dir/' .. n - 1)
          end
          return out('ls dir')
        end).value";
    assert_eq!(value(&Project::new().with("dir/0", ""), body), "80\n");
}
