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
            project.resume(&[]).expect("failed").error("conflict", "`a`");
            assert!(project.read("a").unwrap().ends_with("mine\n"), "{read}");
        } else {
            project.resume(&[]).expect("finished");
            assert_eq!(project.read("a").unwrap(), "old\nnew\n", "{read}");
        }
    }
}

#[test]
fn a_read_of_an_output_that_a_command_made_binds_no_later_write() {
    let build = "swarm.exec({ 'sh', '-c', 'mkdir -p dist; echo built > dist/out' }, { write = 'dist/**' })";
    for read in [
        format!("local text = swarm.isolate(function() {build} return swarm.fs.read('dist/out') end).value"),
        format!(
            "{build} local text = swarm.fs.read('dist/out')
            swarm.exec({{ 'sh', '-c', 'echo other > dist/out' }}, {{ write = 'dist/**' }})"
        ),
    ] {
        let project = Project::new().with(".gitignore", "dist/\n");
        let script =
            format!("swarm.workflow {{ allow = {{ write = 'dist/**' }} }} {read} swarm.fs.write('dist/out', text)");
        project.script(&script).expect("finished");
        assert_eq!(project.read("dist/out").unwrap(), "built\n");
    }
}

#[test]
fn a_write_builds_on_the_latest_read() {
    let project = Project::new().with("a", "old\n");
    let script = "swarm.workflow { allow = { write = 'a' } }
        local function read() return swarm.isolate(function() return swarm.fs.read('a') end).value end
        read() swarm.ask('Go on?') swarm.fs.write('a', read() .. 'new\\n')";
    project.script(script).expect("paused");
    project.ok(&["answer", "last", "1", "yes"]);
    project.write("a", "mine\n");
    project.resume(&[]).expect("finished");
    assert_eq!(project.read("a").unwrap(), "mine\nnew\n");
}

#[test]
fn a_write_may_follow_writes_that_were_merged() {
    let project = Project::new().with("f", "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let script = "swarm.workflow { allow = { write = 'f' } }
        local read = 0
        swarm.map({ '1', '9' }, function(line)
          local text = swarm.fs.read('f')
          read = read + 1
          while read < 2 or line == '9' and read < 3 do swarm.sleep(0.01) end
          swarm.fs.write('f', (text:gsub(line, 'x')))
          read = 3
        end)
        swarm.fs.write('f', 'final')";
    project.script(script).expect("finished");
    assert_eq!(project.read("f").unwrap(), "final");
}

#[test]
fn a_person_may_put_a_file_back_as_it_was_read() {
    let project = Project::new().with("f", "old\n");
    let script = "swarm.workflow { allow = { write = 'f' } }
        local text = swarm.fs.read('f') .. 'more\\n'
        swarm.fs.write('f', text) swarm.exec({ 'sh', '-c', 'echo job >> f' }, { write = 'f' })
        swarm.ask('Go on?') swarm.fs.write('f', text .. 'last\\n')";
    project.script(script).expect("paused");
    project.ok(&["answer", "last", "1", "yes"]);
    project.write("f", "old\n");
    project.resume(&["--without-landed"]).expect("failed").error("conflict", "`f`");
    assert_eq!(project.read("f").unwrap(), "old\n");
}
