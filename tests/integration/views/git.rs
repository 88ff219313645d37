//! The git that an agent finds in its view.

use super::*;
use serde_json::json;

const FILES: &str = "for name in code staged unstaged deleted assumed; do echo old > $name; done";
const COMMIT: &str = "git add -A; git commit -qm files";
const UNCOMMITTED: &str =
    "echo mine | tee -a staged added; git add staged added; git update-index --assume-unchanged assumed
    echo mine | tee -a unstaged assumed untracked code; rm deleted";
const ADD_MODULE: &str = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m first
    git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib";

/// Throws a first try away in each of git's ways, and then says what git shows of its second.
const AGENT: &str = "set -e
    for way in 'checkout -q .' 'stash -q' 'reset -q --hard'; do
      echo try >> code; touch litter; git $way; git clean -fdq
    done
    echo fix >> code; echo new > new
    git status --short; git diff | grep '^[+-][a-z]'; git add -A .; git diff --cached --name-only --relative";

/// `setup` runs in `main`, an empty repository. The agent runs in `workspace`, and works in its folder `inner`.
#[track_caller]
fn check(setup: &str, workspace: &str, inner: &str) {
    let mut project = Project::new().with_agent("bot", &format!("cd ./{inner}\n{AGENT}"));
    project.sh(&format!("git init -q main; cd main; {setup}"));
    let (top, mut expected) = (project.workspace.clone(), project.snapshot());
    project.workspace.push(workspace);
    let seen = value(&project, "return swarm.agent('go', all).text");
    assert_eq!(seen.as_str().unwrap().trim(), "M code\n?? new\n+fix\ncode\nnew");
    project.workspace = top;
    let (mut found, folder) = (project.snapshot(), Path::new(workspace).join(inner));
    expected.get_mut(&folder.join("code")).unwrap().1.extend(b"fix\n");
    assert_eq!(found.remove(&folder.join("new")).unwrap().1, b"new\n");
    let differing = found.keys().chain(expected.keys()).filter(|path| found.get(*path) != expected.get(*path));
    assert_eq!(differing.collect::<Vec<_>>(), [] as [&Path; 0]);
}

#[test]
fn in_a_clean_repository() {
    check(&format!("{FILES}; {COMMIT}"), "main", "");
}

#[test]
fn with_uncommitted_work_and_a_stash() {
    check(&format!("{FILES}; {COMMIT}; echo older > code; git stash -q; {UNCOMMITTED}"), "main", "");
}

#[test]
fn on_an_unborn_branch() {
    check(&format!("{FILES}; git add staged"), "main", "");
}

#[test]
fn in_the_middle_of_a_merge() {
    let sides = "git checkout -qb side; echo side > staged; git commit -qam side
        git checkout -q main; echo main > staged; git commit -qam main; git merge side || true";
    check(&format!("{FILES}; {COMMIT}; {sides}"), "main", "");
}

#[test]
fn beside_and_inside_a_submodule_with_uncommitted_work() {
    let setup = format!("{FILES}; {COMMIT}; {ADD_MODULE}; cd lib; {FILES}; {COMMIT}; {UNCOMMITTED}");
    check(&setup, "main", "");
    check(&setup, "main", "lib");
}

#[test]
fn in_a_workspace_that_is_a_submodule() {
    check(&format!("{ADD_MODULE}; cd lib; {FILES}; {COMMIT}; {UNCOMMITTED}"), "main/lib", "");
}

#[test]
fn in_a_linked_worktree() {
    check(&format!("{FILES}; {COMMIT}; git worktree add -q ../linked; cd ../linked; {UNCOMMITTED}"), "linked", "");
}

#[test]
fn below_the_root_of_the_repository() {
    let setup = format!(
        "{FILES}; mkdir -p deep/sub; cd deep/sub; {FILES}; {COMMIT}; {UNCOMMITTED}; echo mine >> ../../unstaged"
    );
    check(&setup, "main/deep/sub", "");
}

fn with_uncommitted_work() -> Project {
    let project = Project::new().with("mine", "old\n").with("code", "old\n").committed();
    project.with("mine", "mine\n").with("notes", "notes\n")
}

#[test]
fn a_command_sees_the_persons_work_as_uncommitted() {
    assert_eq!(value(&with_uncommitted_work(), "return out('git status --short', all)"), " M mine\n?? notes\n");
}

#[test]
fn the_runs_earlier_work_is_as_safe_as_the_persons() {
    let agent = "git reset -q --hard; git clean -fdq; echo fix >> code; git status --short";
    let steps = "local function steps() sh('echo earlier | tee code made', all) return swarm.agent('go', all).text end";
    for call in ["return steps()", "local change = swarm.isolate(steps) swarm.apply(change) return change.value"] {
        let project = with_uncommitted_work().with_agent("bot", agent);
        assert_eq!(value(&project, &format!("{steps} {call}")).as_str().unwrap().trim(), "M code");
        assert_eq!(project.sh("cat code made mine notes"), "earlier\nfix\nearlier\nmine\nnotes\n");
    }
}

#[test]
fn a_turn_that_repairs_the_scope_sees_the_first_turns_edits_and_can_check_them_out() {
    let agent = "case \"$(cat)\" in
          *'Put those files back'*) git status --short > ~/.bot/seen; git checkout -q mine notes; git clean -fq;;
          *) echo fix | tee -a code mine stray; rm notes;;
        esac; echo done";
    let project = with_uncommitted_work().with_agent("bot", agent);
    value(&project, "swarm.agent('go', { write = 'code' })");
    assert_eq!(project.sh("cat ~/.bot/seen"), " M code\n M mine\n D notes\n?? stray\n");
    assert_eq!(project.sh("ls; cat code mine notes"), "code\nmine\nnotes\nold\nfix\nmine\nnotes\n");
}

#[test]
fn the_next_pool_sees_the_edits_that_it_takes_over() {
    let project = with_uncommitted_work()
        .with_agent("dry", "git stash -qu; echo fix > code; echo usage limit reached >&2; exit 1")
        .with_agent("next", "git diff --name-only");
    let body = "local result = swarm.agent('go', { write = { '**' }, pool = { 'dry', 'next' } })
        return { result.text:match('.*%S'), result.changed }";
    assert_eq!(value(&project, body), json!(["code", ["code"]]));
    assert_eq!(project.sh("cat mine notes"), "mine\nnotes\n");
}

#[test]
fn an_agent_may_use_git_while_the_person_does() {
    for person in ["git commit -qam mine", "git stash -q; git stash pop -q", "git add -A; git gc -q"] {
        let agent = "set -e; echo fix > code; git stash -q; hold; git stash pop -q; git diff --name-only";
        let project = holdable(with_uncommitted_work()).with_agent("bot", agent);
        let seen = meanwhile(&project, "return swarm.agent('go', all).text", person).value();
        assert_eq!(seen.as_str().unwrap().trim(), "code", "{person}");
        assert_eq!(project.sh("cat mine code; git stash list"), "mine\nfix\n", "{person}");
    }
}

#[test]
fn an_agent_that_stashed_costs_the_person_nothing_when_its_script_fails_meanwhile() {
    let agent = "case \"$(cat)\" in *'You were interrupted'*) git diff --name-only;; *) git stash -qu; echo fix > code; hold;; esac";
    let project = holdable(with_uncommitted_work()).with_agent("bot", agent);
    let body = "local agent = swarm.spawn('agent', function() return swarm.agent('go', all).text end)
        sh('until test -e ~/go/now; do sleep 0.01; done; test -e ~/go/on')
        return agent:await()";
    project.sh("mkdir ~/go");
    let (started, _hold) = (start(&project, body), held(&project));
    project.sh("touch ~/go/now");
    started.wait().expect("failed");
    project.sh("touch ~/go/on");
    assert_eq!(project.resume(&[]).value().as_str().unwrap().trim(), "code");
    assert_eq!(project.sh("cat mine notes code"), "mine\nnotes\nfix\n");
}

#[test]
fn an_agent_that_stashed_costs_the_person_nothing_when_the_host_is_killed() {
    let agent = "case \"$(cat)\" in
          *'You were interrupted'*) git diff --name-only;;
          *) touch ~/.bot/one.log; git stash -qu; echo fix > code; hold;;
        esac";
    let project = holdable(with_uncommitted_work()).with_agent("bot", agent);
    let connector = "return { command = { 'sh', '-c', 'echo began; exec bot' }, family = 'bot', tier = 3,
        state = { '~/.bot' }, history = function(id) return id .. '.log' end,
        parse = function(line)
          if line == 'began' then return { { type = 'session', id = 'one' }, { type = 'activity', text = 'began' } } end
          return { { type = 'answer', text = line }, { type = 'done' } }
        end }";
    crate::support::write(&project.state.join("connectors/bot.lua"), connector);
    let (started, _hold) = (start(&project, "return swarm.agent('go', all).text"), held(&project));
    wait_until("the host knows the session", || started.stderr_so_far().contains("bot: began"));
    drop(started);
    wait_until("its processes have gone", || project.processes().is_empty());
    assert_eq!(project.resume(&[]).value(), "code");
    assert_eq!(project.sh("cat mine notes code"), "mine\nnotes\nfix\n");
}

#[test]
fn an_agents_clean_leaves_a_persons_empty_folder() {
    let project = Project::new().with("f", "").committed().with_agent("bot", "git clean -fdq; echo done");
    project.sh("mkdir uploads");
    run(&project, "swarm.agent('go', { write = '**', may_skip = true })").value();
    assert_eq!(project.sh("ls"), "f\nuploads\n");
}
