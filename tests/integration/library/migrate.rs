use serde_json::json;

use crate::support::{Project, Ran};

/// A file's text says how its migration goes. The bad ones go well once `~/.a/mended` exists.
const MIGRATOR: &str = r#"file=${prompt#*many: }; file=${file%%.txt*}.txt; note "$file"
read -r how < "$file"; outcome=migrated
case $how in crash|wrong|idle|blocked) if [ -e ~/.a/mended ]; then how=old; fi;; esac
case $how in
  crash) exit 1;;
  wrong) echo >> "$file";;
  idle) ;;
  blocked) outcome=blocked;;
  slow) echo old > "$file";;
  new) outcome=not_needed;;
  *) echo new > "$file";;
esac
echo "{\"outcome\":\"$outcome\",\"note\":\"as it is\"}""#;

fn name(number: usize) -> String {
    format!("src/f {number:03}.txt")
}

fn project(texts: &[&str]) -> Project {
    let project = Project::new().with_worker("a", MIGRATOR);
    texts.iter().enumerate().for_each(|(number, text)| project.write(&name(number), format!("{text}\n")));
    project
}

/// The check's output differs each time, and it is content with an idle agent.
fn migrate(project: &Project, more: &[&str]) -> Ran {
    let inputs = ["task=Make it new", "files=src/*.txt", r#"check=date +%N; grep -qE 'new|idle' "$FILE""#];
    project.run_shipped("migrate", &[&inputs, more].concat(), &["--limit", "agents=600"])
}

fn left(run: Ran) -> Vec<String> {
    let run = run.expect("failed").error("incomplete", "left");
    let lines = run.report["error"]["message"].as_str().unwrap().lines();
    lines.filter_map(|line| Some(line.strip_prefix("- ")?.split_once(':')?.0.into())).collect()
}

fn names_and_retries_only_the_failures(files: usize, failures: usize) {
    // The first failure is in the pilot, and one file needs a second round.
    let planted: Vec<_> = (0..failures).map(|index| index * (files / failures)).collect();
    let mut texts = vec!["old"; files];
    texts[files - 1] = "slow";
    planted.iter().zip(["wrong", "crash", "idle", "blocked"].iter().cycle()).for_each(|(at, how)| texts[*at] = how);
    let (project, names): (_, Vec<_>) = (project(&texts), planted.iter().copied().map(name).collect());

    assert_eq!(left(migrate(&project, &["verify=! grep -rv new src"])), names);
    for (number, text) in texts.iter().enumerate() {
        let expected = if planted.contains(&number) { text } else { "new" };
        assert_eq!(project.read(&name(number)), Some(format!("{expected}\n")));
    }
    project.take_notes("a");

    assert_eq!(left(project.resume(&["--retry-failed"])), names);
    let mut retried = project.take_notes("a");
    retried.dedup();
    assert_eq!(retried, names);

    project.sh("touch ~/.a/mended");
    let report = project.resume(&["--retry-failed"]).expect("verified").report;
    assert_eq!((project.take_notes("a"), report["value"]["migrated"].as_array().unwrap().len()), (names, files));
}

#[test]
fn it_names_the_files_that_are_left_and_a_retry_runs_only_those() {
    names_and_retries_only_the_failures(12, 4);
}

#[test]
#[ignore = "takes several seconds"]
fn real_tools_five_hundred_files_with_ten_failures() {
    names_and_retries_only_the_failures(500, 10);
}

#[test]
fn a_bad_pilot_stops_the_rest() {
    let project = project(&["crash", "crash", "old", "old", "old"]);
    let run = migrate(&project, &[]).error("incomplete", "2 of the pilot's 3 failed");
    assert_eq!((left(run), project.take_notes("a").len()), ([0, 1, 3, 4].map(name).into(), 3));
    assert_eq!(left(project.resume(&["--input", "pilot=0"])), [0, 1].map(name));
    assert!(!project.take_notes("a").contains(&name(2)));
}

#[test]
fn it_says_what_needed_nothing_and_fails_on_no_files_or_a_broken_whole() {
    let project = project(&["old", "new", "other"]);
    let report = migrate(&project, &["containing=l"]).value();
    assert_eq!(report, json!({ "migrated": [name(0)], "not_needed": [] }));
    let run = migrate(&project, &["verify=false"]).expect("failed").error("gate", "verify");
    assert_eq!(run.report["value"], json!({ "migrated": [name(2)], "not_needed": [name(0), name(1)] }));
    migrate(&project, &["containing=absent"]).expect("failed").error("invalid", "no file matches");
}
