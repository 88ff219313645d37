//! Holds each gate's result against the same check, run by hand on a clean copy of the revision that it names.

use std::{collections::BTreeMap, fs};

use serde_json::Value;

use crate::support::{Project, write};

pub type Files = BTreeMap<String, String>;

pub struct Judged {
    pub ok: bool,
    pub files: Files,
}

/// Panics on a wrong result. Gives the right ones of all the project's runs, by revision.
pub fn judge_gates(project: &Project, environment: &str) -> BTreeMap<String, Judged> {
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let sql =
        "SELECT DISTINCT receipt ->> '$.answer.gate' FROM effects WHERE receipt ->> '$.answer.gate.revision' NOT NULL";
    let mut query = journal.prepare(sql).unwrap();
    let judge = |gate: rusqlite::Result<String>| {
        let gate: Value = serde_json::from_str(&gate.unwrap()).unwrap();
        let (named, ok) = (gate["revision"].as_str().unwrap().to_owned(), gate["ok"] == true);
        let output = project.plain(&["cas", "get", gate["output"].as_str().unwrap()]).stdout;
        let files = printed_files(&output);
        assert!(named.ends_with(&revision(&files)), "a gate was shown something else than {named}:\n{output}");
        let (ok_by_hand, by_hand) = by_hand(project, &files, environment);
        assert!(ok == ok_by_hand, "a gate gave {ok} for {named}, and the check by hand does not:\n{output}");
        let differing: Vec<_> = output.lines().zip(by_hand.lines()).filter(|(ours, theirs)| ours != theirs).collect();
        assert!(output == by_hand, "a gate built something else from {named} than by hand: {differing:?}\n{output}");
        (named, Judged { ok, files })
    };
    query.query_map([], |row| row.get(0)).unwrap().map(judge).collect()
}

/// `tail` puts a line end before each heading but the first.
fn printed_files(output: &str) -> Files {
    let listing = format!("\n{}", output.split("==> built\n").next().unwrap());
    let files = listing.split("\n==> ./").filter_map(|part| part.split_once(" <==\n"));
    files.map(|(path, text)| (path.into(), text.into())).collect()
}

/// Revisions are a stored format, so this can work one out without the product's help. No file here can be run.
fn revision(files: &Files) -> String {
    fn folder_line(files: &Files, prefix: &str) -> Vec<u8> {
        let (mut listing, mut folders) = (Vec::new(), Vec::new());
        for (path, text) in files {
            match path.strip_prefix(prefix).map(|rest| rest.split_once('/')) {
                Some(None) => {
                    listing.extend([path.as_bytes(), b"\0f", blake3::hash(text.as_bytes()).as_bytes()].concat())
                }
                Some(Some((folder, _))) => folders.push(format!("{prefix}{folder}/")),
                None => {}
            }
        }
        folders.dedup();
        listing.extend(folders.iter().flat_map(|folder| folder_line(files, folder)));
        [&b"\0d"[..], blake3::hash(&listing).as_bytes()].concat()
    }
    blake3::hash(&folder_line(files, "")).to_string()
}

fn by_hand(project: &Project, files: &Files, environment: &str) -> (bool, String) {
    let copy = project.outside("clean");
    for (path, text) in files {
        write(&copy.join(path), text);
        // An output must not pass for as new as what is built now.
        fs::File::open(copy.join(path)).and_then(|file| file.set_modified(std::time::UNIX_EPOCH)).unwrap();
    }
    let output = project.command("check").arg(environment).current_dir(&copy).output().unwrap();
    fs::remove_dir_all(copy).unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}
