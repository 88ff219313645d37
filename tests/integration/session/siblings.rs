//! A kill that cuts one agent off, after another task has changed the files that it was shown.

use rustix::process::Signal;

use crate::support::{Project, Ran, wait_until};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Checkout,
    Stage,
    Isolate,
}

/// Runs `first`, and then `sibling` while an agent that has done `edit` hangs. Kills the host, resumes, and lands it all.
fn killed(place: Place, first: &str, edit: &str, sibling: &str) -> (Project, Ran) {
    let body = format!("if mkdir ~/.a/once; then tool '{edit}' edited; hang; fi; tool 'touch rest' finished; say done");
    let project = Project::new().with("f", LINES).with("d/old", "").with_historian("a", &body);
    let work = if place == Place::Isolate { "swarm.apply(swarm.isolate(work))" } else { "work()" };
    let script = project.save(&format!(
        "swarm.workflow {{ allow = {{ write = '**' }} }}
        local function sh(script) swarm.exec({{ 'sh', '-ec', script }}, {{ write = '**' }}) end
        local function work()
          sh('{first}')
          swarm.parallel {{
            agent = function() swarm.agent('task', {{ write = '**' }}) end,
            sibling = function()
              sh('until test -e ~/go/now; do sleep 0.01; done; {sibling}')
              sh('until test -e ~/go/on; do sleep 0.01; done')
            end,
          }}
        end
        {work}"
    ));
    project.sh("mkdir ~/go");
    let run = project.start(&["script", &script, "--stage"][..if place == Place::Stage { 3 } else { 2 }]);
    wait_until("the agent hangs", || run.stderr_so_far().contains("a: waiting"));
    project.sh("touch ~/go/now");
    wait_until("the sibling's change is journaled", || project.effects().len() == 4);
    run.signal(Signal::KILL);
    run.wait();
    wait_until("its processes have gone", || project.processes().is_empty());
    project.sh("touch ~/go/on");
    let resumed = project.resume(&[]).expect("finished");
    if place == Place::Stage {
        project.ok(&["apply", "last"]);
    }
    (project, resumed)
}

#[test]
fn a_siblings_unlanded_edit_is_merged_with_the_agents() {
    for place in [Place::Stage, Place::Isolate] {
        let (project, resumed) = killed(place, "sed -i s/4/W/ f", "sed -i s/8/Y/ f", "sed -i s/1/X/ f");
        resumed.noted("going on with the conversation");
        assert_eq!(project.read("f").unwrap(), "X\n2\n3\nW\n5\n6\n7\nY\n", "{place:?}");
    }
}

#[test]
fn a_siblings_new_file_stays_in_a_folder_that_the_agent_removed() {
    for place in [Place::Stage, Place::Isolate] {
        let (project, _) = killed(place, "true", "rm -r d", "touch d/new");
        assert_eq!(project.sh("ls d"), "new\n", "{place:?}");
    }
}

#[test]
fn a_file_that_a_sibling_deleted_does_not_come_back() {
    for place in [Place::Checkout, Place::Stage, Place::Isolate] {
        let (project, resumed) = killed(place, "true", "sed -i s/8/Y/ f", "rm f");
        resumed.noted("its edits are kept as");
        assert_eq!(project.read("f"), None, "{place:?}");
    }
}

#[test]
fn a_file_that_the_run_had_deleted_earlier_can_be_made_again() {
    let (project, _) = killed(Place::Checkout, "rm f", "echo again > f", "touch other");
    assert_eq!(project.read("f").unwrap(), "again\n");
}
