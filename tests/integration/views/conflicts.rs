//! Writers that meet: effects, people and runs.

use super::*;
use serde_json::json;

#[test]
fn parallel_writers_of_one_file_are_merged() {
    let project = Project::new();
    project.sh("seq 100 > shared");
    let body = "swarm.map({ 10, 20, 30, 40, 50, 60, 70, 80 }, function(line)
          sh(('sed -i %ds/$/x/ shared; mkdir -p new; touch new/%d'):format(line, line), all)
        end)";
    value(&project, body);
    assert_eq!(project.sh("grep -c x shared; wc -l < shared; ls new | wc -l"), "8\n100\n8\n");
}

#[test]
fn a_clash_is_kept_and_can_be_applied_later() {
    let project = Project::new().with("a", "old\n");
    let body = "local function edit(text) return swarm.isolate(function() swarm.fs.write('a', text) end) end
        local first, second = edit('first\\n'), edit('second\\n')
        swarm.apply(first)
        local refused = swarm.apply(second, { try = true }).error
        local between = swarm.fs.read('a')
        swarm.fs.write('a', 'old\\n')
        swarm.apply(refused.ref)
        return { refused.kind, between }";
    assert_eq!(value(&project, body), json!(["conflict", "first\n"]));
    assert_eq!(project.read("a").unwrap(), "second\n");
}

#[test]
fn what_clashes_with_a_persons_edit_lands_nothing() {
    let cases = [
        ("sed -i 1d a; hold", "sed -i 1s/$/mine/ a"),
        ("sed -i 1d a; hold", "sed -i 2s/$/mine/ a"),
        ("echo job >> a; hold", "echo mine >> a"),
        ("rm a; hold", "echo mine >> a"),
        ("echo job >> a; hold", "rm a"),
        ("sed -i 1d a; hold", "rm a"),
        ("sed -i 1d a; hold", "mv a renamed"),
        ("chmod 700 a; hold", "chmod 755 a"),
        ("echo job > new; hold", "echo mine > new"),
        ("mkdir new; echo job > new/a; hold", "echo mine > new"),
        ("echo job > new; hold", "mkdir new; echo mine > new/a"),
    ];
    for (job, person) in cases {
        let [project, alone] = [(); 2].map(|()| Project::new().with("a", "1\n2\n3\n4\n5\n6\n").committed());
        let project = holdable(project);
        let ran = meanwhile(&project, &format!("return kind('touch also; {job}', {{ write = {{ '**' }} }})"), person);
        alone.sh(person);
        assert_eq!((ran.value(), files(&project)), (json!("conflict"), files(&alone)), "{job} against {person}");
    }
}

#[test]
fn what_does_not_clash_with_a_persons_edit_is_merged() {
    for (job, person, expected) in [
        ("sed -i 1d a; hold", "echo mine >> a", "644 2 3 4 mine"),
        ("hold; sed -i 1d a", "echo mine >> a", "644 2 3 4 mine"),
        ("sed -i 1d a; hold", "sed -i 1d a", "644 2 3 4"),
        ("sed -i 1d a; hold", "touch a", "644 2 3 4"),
        ("sed -i 1d a; hold", "cp a copy; mv copy a", "644 2 3 4"),
        ("sed -i 1d a; hold", "echo mine >> a; git commit -qam mine", "644 2 3 4 mine"),
        ("echo job >> a; hold", "chmod 755 a", "755 1 2 3 4 job"),
        ("chmod 755 a; hold", "echo mine >> a", "755 1 2 3 4 mine"),
    ] {
        let project = holdable(Project::new());
        project.sh("umask 22; seq 4 > a");
        let project = project.committed();
        meanwhile(&project, &format!("sh('{job}', all)"), &format!("umask 22; {person}")).expect("finished");
        assert_eq!(project.sh("echo $(stat -c %a a; cat a)").trim(), expected, "{job} against {person}");
    }
}

#[test]
fn a_folder_that_a_person_swaps_meanwhile_is_not_overwritten() {
    for job in ["echo job >> src/deep/a", "sed -i s/old/job/ src/deep/a", "rm src/deep/a"] {
        for person in ["mv src old; mv new src", "mv src old; mkdir src; mv new/deep src"] {
            let project = holdable(Project::new().with("src/deep/a", "old").with("new/deep/a", "mine"));
            let ran = meanwhile(&project, &format!("sh('{job}; hold', all)"), person);
            ran.error("conflict", "src/deep/a");
            assert_eq!(project.read("src/deep/a").unwrap(), "mine", "{job} against {person}");
        }
    }
}

#[test]
fn a_folder_may_gain_files_or_a_mode_meanwhile() {
    let project = holdable(Project::new().with("src/deep/a", "old"));
    let body = "local slow = swarm.spawn('slow', function() sh('echo job > src/deep/a; hold', all) end)
        sh('touch top src/sibling src/deep/sibling', all)
        slow:await()";
    let (started, hold) = (start(&project, body), held(&project));
    wait_until("the sibling has landed", || project.read("top").is_some());
    drop(hold);
    started.wait().value();
    meanwhile(&project, "sh('echo again >> src/deep/a; hold', all)", "chmod 700 src/deep").value();
    assert_eq!(project.read("src/deep/a").unwrap(), "job\nagain\n");
}

#[test]
fn a_person_may_work_on_other_files() {
    let project = holdable(Project::new().with("dir/a", "a").with("b", "b").committed());
    let person = "echo mine > b; echo mine > dir/mine; git commit -qam mine";
    meanwhile(&project, "sh('git status; echo job > dir/a; echo job > dir/new; hold', all)", person).value();
    assert_eq!(project.sh("cat b dir/a dir/mine dir/new"), "mine\njob\nmine\njob\n");
}

#[test]
fn a_file_that_a_person_adds_to_a_removed_folder_stays() {
    let project = holdable(Project::new().with("dir/a", "a"));
    meanwhile(&project, "kind('rm -r dir; hold', all)", "echo mine > dir/mine").value();
    assert_eq!(project.read("dir/mine").unwrap(), "mine\n");
}

#[test]
fn a_persons_edit_between_a_read_and_a_write_or_an_apply_stays() {
    let scripts = [
        "local text = swarm.fs.read('a') sh('hold') swarm.fs.write('a', text .. '!')",
        "swarm.fs.read('a') sh('hold') swarm.fs.remove('a')",
        "local change = swarm.isolate(function() sh('echo job > a', all) end) sh('hold') swarm.apply(change)",
    ];
    for script in scripts {
        let project = holdable(Project::new().with("a", "old"));
        meanwhile(&project, script, "printf mine > a").error("conflict", "`a`");
        assert_eq!(project.read("a").unwrap(), "mine", "{script}");
    }
    let project = holdable(Project::new().with("a", "old"));
    meanwhile(&project, scripts[0], "rm a").error("conflict", "`a`");
    assert_eq!(project.read("a"), None);
}

#[test]
fn a_second_writing_run_waits_and_a_reader_does_not() {
    let project = holdable(Project::new());
    let (first, hold) = (start(&project, "sh('hold; echo first >> log', all)"), held(&project));
    let second = start(&project, "sh('echo second >> log', all)");
    wait_until("the second run waits", || second.stderr_so_far().contains("waiting for run"));
    assert_eq!(project.script(&lua("", "return out('ls')")).value(), "");
    drop(hold);
    let (first, second) = (first.wait().expect("finished"), second.wait().expect("finished"));
    assert!(second.stderr.contains(first.report["run"].as_str().unwrap()), "{}", second.stderr);
    assert_eq!(project.read("log").unwrap(), "first\nsecond\n");
}

#[test]
fn a_folder_shares_its_lock_with_those_inside_it_and_not_with_those_beside_it() {
    for (first, second, waits) in [(".", "one", true), ("one", ".", true), ("one", "two", false)] {
        let project = holdable(Project::new().with("one/a", "").with("two/a", "").committed());
        let start_in = |folder, body| project.start(&["-C", folder, "script", &project.save(&lua(WRITE_ALL, body))]);
        let (first, hold) = (start_in(first, "sh('hold', all)"), held(&project));
        let second = start_in(second, "sh('touch new', all)");
        let has_landed = || project.read("two/new").is_some();
        wait_until("it waits or lands", || second.stderr_so_far().contains("waiting for run") || has_landed());
        assert_eq!(has_landed(), !waits);
        let_go(first, hold).expect("finished");
        second.wait().expect("finished");
    }
}
