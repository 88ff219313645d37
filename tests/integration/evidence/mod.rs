//! Reports, `swarm verify`, exports, and the `feature` workflow.

mod exports;
mod feature;
mod page;
mod rechecks;
mod reports;

use serde_json::Value;

use crate::support::Project;

/// Has an agent write `a.txt`, which its gate then looks for.
const WORK: &str =
    "swarm.workflow { allow = { write = '**' }, gates = { there = { check = { 'grep', 'done', 'a.txt' } } } }
swarm.phase('Build')
swarm.exec({ 'sh', '-c', 'echo out; echo err >&2; exit 3' }, { try = true })
swarm.agent('write it', { write = 'a.txt' })
return 'all is well'";

fn worked() -> (Project, String) {
    let project = Project::new().with_agent("a", "echo done > a.txt; echo I ran every test");
    let run = project.script(WORK).expect("verified").report["run"].as_str().unwrap().to_owned();
    (project, run)
}

impl Project {
    #[track_caller]
    fn evidence_of(&self, run: &str) -> Value {
        let ran = self.swarm(&["runs", "report", run]);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.report
    }
}
