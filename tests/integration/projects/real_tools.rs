//! Small projects with real tools and registries, and no `swarm.toml`. Each verdict of `swarm script fix` must equal
//! that of the check run by hand on a fresh clone.

mod javascript;
mod native;
mod python;

use std::{
    collections::BTreeMap,
    net::{TcpListener, TcpStream},
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

use crate::support::{Project, Ran, wait_until, write};

/// What a machine may need to trust its registries.
const CERTIFICATES: &str =
    "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS PIP_CERT REQUESTS_CA_BUNDLE CURL_CA_BUNDLE CARGO_HTTP_CAINFO";

/// Its test wants 42 of `source`, which says 41. The other fields are shell lines.
#[derive(Clone, Copy)]
struct Sample {
    tools: &'static str,
    files: &'static [(&'static str, &'static str)],
    source: &'static str,
    /// Makes the environment, and the lockfile if there is none.
    install: &'static str,
    /// On a fresh clone.
    check: &'static str,
    /// Makes `source` use a dependency that the project lacks.
    require: &'static str,
    add: &'static str,
    remove: &'static str,
}

impl Sample {
    fn project(&self) -> Project {
        let mut project = Project::new();
        project.env.extend(CERTIFICATES.split(' ').filter_map(|name| Some((name.into(), std::env::var(name).ok()?))));
        self.tools.split(' ').for_each(|name| link(&project, name));
        self.files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    fn agrees(&self) {
        self.agrees_in(&self.project(), &[]);
    }

    fn agrees_in(&self, project: &Project, flags: &[&str]) {
        let [fix, spoil] = ["41/42", "42/41"].map(|numbers| format!("sed -i s/{numbers}/ {}", self.source));
        commit(project, self.install);
        self.judge(project, &fix, flags, true);

        commit(project, self.require);
        self.judge(project, self.add, flags, true);

        // The checkout now has the dependency, so a check that trusted its environment would pass.
        commit(project, &format!("{}; {spoil}", self.install));
        self.judge(project, &format!("{fix}; {}", self.remove), &[flags, &["--input=rounds=1"]].concat(), false);
    }

    /// Has an agent run `edit` on a project whose check fails.
    fn judge(&self, project: &Project, edit: &str, flags: &[&str], passes: bool) {
        hire(project, edit);
        let before = users_files(project);
        let ran = project.swarm(&[&["script", "fix"], flags].concat());
        if passes {
            ran.expect("verified");
            assert_ne!(project.sh("git status --short"), "", "the check passed without `{edit}`");
            project.swarm(&[&["verify", "last"], flags].concat()).expect("verified");
            assert_untouched(project, &before);
            commit(project, ":");
            self.by_hand(project, "", true);
        } else {
            let ran = ran.expect("failed").error("gate", "still fails");
            assert_eq!(project.sh("git status --short"), "");
            assert_untouched(project, &before);
            let advice = ran.report["error"]["message"].as_str().unwrap().rsplit_once("`swarm cas diff ").unwrap().1;
            let kept = project.plain(&["cas", "diff", advice.split('`').next().unwrap()]).stdout;
            assert!(kept.contains("42"), "the agent did not mend the bug:\n{kept}");
            self.by_hand(project, &kept, false);
        }
    }

    fn by_hand(&self, project: &Project, patch: &str, passes: bool) {
        write(&project.outside("patch"), patch);
        // Each has a path of its own, since Poetry keeps an environment for each path.
        let clone = project
            .sh("cd $(mktemp -d ../clone.XXXXXX); git clone -q \"$OLDPWD\" .; git apply --allow-empty ../patch; pwd");
        let mut shell = project.command("sh");
        let ran = Ran::from(shell.args(["-ec", self.check]).current_dir(clone.trim_end()).output().unwrap());
        assert_eq!(ran.code == Some(0), passes, "by hand:\n{}\n{}", ran.stdout, ran.stderr);
    }
}

/// Of the toolchain, the system, or else the tests' own `PATH`. A version manager's shim needs the real home.
fn link(project: &Project, name: &str) {
    let path = std::env::var_os("PATH").unwrap();
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().to_owned();
    let system = (name == "python3").then(|| "/usr/bin".into());
    let folders = [toolchain].into_iter().chain(system).chain(std::env::split_paths(&path));
    let found = folders.map(|folder| folder.join(name)).find(|place| place.exists());
    symlink(found.unwrap_or_else(|| panic!("`{name}` is not installed")), project.bin.join(name)).unwrap();
}

fn commit(project: &Project, edit: &str) {
    project.sh(&format!("git init -q; {edit}\ngit add -A; git commit -q --allow-empty -m edit"));
}

/// An agent that runs `edit`, and approves any change that it reviews.
fn hire(project: &Project, edit: &str) {
    let approve = r#"echo '{"ok":true,"summary":"fine","concerns":[]}'"#;
    let script = format!("case $(cat) in 'You are reviewing'*) {approve} ;; *) set -e; {edit}; echo Done. ;; esac");
    write(&project.outside("agent"), script);
    let command = format!("'sh', '{}'", project.outside("agent").display());
    // Without `hosts` it would have the open network.
    let connector = format!("return {{ command = {{ {command} }}, family = 'a', tier = 3, hosts = {{}} }}");
    write(&project.state.join("connectors/a.lua"), connector);
}

/// The mode, length and time of each file in the home folder, and of each that git ignores in the checkout.
fn users_files(project: &Project) -> BTreeMap<PathBuf, (u32, u64, i64, i64)> {
    let ignored = project.sh("git ls-files -z --others --ignored --exclude-standard");
    let ignored = ignored.split_terminator('\0').map(|path| project.workspace.join(path));
    let home = ignore::WalkBuilder::new(&project.home).standard_filters(false).build();
    let facts = |path: PathBuf| {
        let meta = path.symlink_metadata().unwrap();
        (!meta.is_dir()).then(|| (path, (meta.mode(), meta.len(), meta.mtime(), meta.mtime_nsec())))
    };
    home.map(|entry| entry.unwrap().into_path()).chain(ignored).filter_map(facts).collect()
}

fn assert_untouched(project: &Project, before: &BTreeMap<PathBuf, (u32, u64, i64, i64)>) {
    let after = users_files(project);
    let written = after.keys().chain(before.keys()).filter(|path| before.get(*path) != after.get(*path));
    assert_eq!(written.take(20).collect::<Vec<_>>(), [] as [&PathBuf; 0], "swarm wrote these");
}

/// Killed when dropped.
struct Server {
    child: Child,
    port: u16,
}

impl Server {
    /// `line` takes a free port of the loopback as its last word.
    fn start(project: &Project, line: &str) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut shell = project.command("sh");
        shell.args(["-c", &format!("exec {line} {port}")]).current_dir(project.outside(""));
        let server = Self { child: shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), port };
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
