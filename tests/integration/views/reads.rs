//! A write that follows a read, when more than the script has been at the file in between.

use crate::support::Project;

#[test]
fn a_persons_edit_stays_wherever_the_read_was_and_whatever_followed_it() {
    let reads = [
        "swarm.fs.read('a') swarm.exec({ 'sh', '-c', 'echo job >> a' }, { write = 'a' })",
        "swarm.isolate(function() return swarm.fs.read('a') end).value",
        "swarm.race { only = function() return swarm.fs.read('a') end }",
    ];
    for (read, is_edited) in reads.into_iter().flat_map(|read| [(read, true), (read, false)]) {
        let project = Project::new().with("a", "old\n");
        let script = format!(
            "swarm.workflow {{ allow = {{ write = 'a' }} }} local text = {read}
            swarm.ask('Go on?') swarm.fs.write('a', text .. 'new\\n')"
        );
        project.script(&script).expect("paused");
        project.ok(&["answer", "last", "1", "yes"]);
        if is_edited {
            project.sh("echo mine >> a");
            project.resume(&[]).expect("failed").error("conflict", "outside this run");
            assert!(project.read("a").unwrap().ends_with("mine\n"), "{read}");
        } else {
            project.resume(&[]).expect("finished");
            assert_eq!(project.read("a").unwrap(), "old\nnew\n", "{read}");
        }
    }
}
