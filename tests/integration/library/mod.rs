//! The standard library and the workflows that are shipped.

mod best_of;
mod checks;
mod findings;
mod fix;
mod goal;
mod migrate;
mod modules;

use serde_json::Value;

use crate::support::{Project, Ran};

impl Project {
    /// A pool that runs `body` with its prompt in `$prompt`. `note WORD` keeps count of what it really did.
    fn with_worker(self, name: &str, body: &str) -> Self {
        self.with_agent(name, &format!("prompt=$(cat); note() {{ echo \"$1\" >> ~/.{name}/notes; }}\n{body}"))
    }

    /// What a worker has noted since the last time, sorted.
    fn take_notes(&self, name: &str) -> Vec<String> {
        let notes = self.sh(&format!("mkdir -p ~/.{name}; cd ~/.{name}; touch notes; sort notes; rm notes"));
        notes.lines().map(Into::into).collect()
    }

    fn workflow_arguments(&self, name: &str, inputs: &[&str]) -> Vec<String> {
        let inputs = inputs.iter().map(|input| format!("--input={input}"));
        ["script".into(), self.shipped(&format!("workflows/{name}.lua"))].into_iter().chain(inputs).collect()
    }

    fn run_shipped(&self, name: &str, inputs: &[&str], flags: &[&str]) -> Ran {
        let arguments = self.workflow_arguments(name, inputs);
        self.swarm(&arguments.iter().map(String::as_str).chain(flags.iter().copied()).collect::<Vec<_>>())
    }
}

/// Shell code that prints this JSON.
fn say(answer: Value) -> String {
    format!("printf '%s\\n' '{}'", answer.to_string().replace('\'', r"'\''"))
}

#[track_caller]
fn assert_passes(ran: Ran) {
    assert_eq!(ran.code, Some(0), "{}\n{}", ran.stdout, ran.stderr);
}

#[test]
fn the_workflows_pass_their_own_lua_tests() {
    let project = Project::new();
    assert_passes(project.plain(&["-C", &project.shipped("workflows"), "test"]));
}

#[test]
fn odd_input_gives_the_right_result_or_a_clear_error() {
    assert_passes(Project::new().with("odd_input_test.lua", include_str!("odd_input.lua")).plain(&["test"]));
}

#[test]
fn no_workflow_verifies_a_weakened_test() {
    assert_passes(Project::new().with("weakening_test.lua", include_str!("weakening.lua")).plain(&["test"]));
}

#[test]
fn a_resume_finishes_the_work_and_pays_for_none_twice() {
    assert_passes(Project::new().with("resuming_test.lua", include_str!("resuming.lua")).plain(&["test"]));
}
