//! Carries out one plan, and checks what must hold for any run.

use std::{
    collections::VecDeque,
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    time::Duration,
};

use fastrand::Rng;
use rustix::process::Signal;

use super::{
    oracle::{Files, judge_gates},
    plan::{IN_CHECK, OWN, Plan, Point, SAVED},
};
use crate::{
    endurance::person::{Act, FIRST_LINE, Person, beside},
    support::{Project, Ran},
};

#[derive(Clone, Copy, Default)]
pub struct Setting {
    pub views: Option<&'static str>,
    /// At most, for the run; and one more for its `apply`.
    pub kills: u32,
    /// The person acts all the time, and not just at the plan's points.
    pub is_free: bool,
}

pub struct Ending {
    pub is_verified: bool,
    /// The files of the final revision, and those of the checkout at the end.
    pub revision: Files,
    pub files: Files,
    pub judged: u32,
    pub kills: u32,
    pub saves: u32,
}

impl Ending {
    pub fn sources(&self) -> Files {
        self.files.clone().into_iter().filter(|(path, _)| path.starts_with("src/")).collect()
    }
}

pub fn trial(plan: &Plan, seed: u64, setting: Setting) -> Ending {
    let mut project = plan.project();
    project.env.extend(setting.views.map(|views| ("SWARM_VIEWS".into(), views.into())));
    let (project, mut person) = (&project, Person::new(&project));
    for (index, act) in plan.before.iter().enumerate() {
        if plan.is_warm && index == 1 {
            project.script(&plan.header());
        }
        person.act(*act);
    }
    // Even a free person waits for the first point: a build that is stale before a run starts is stale by hand too.
    let points = plan.points.iter().take(if setting.is_free { 1 } else { usize::MAX }).cloned().collect();
    let mut trial =
        Trial { plan, project, setting, person, points, rng: Rng::with_seed(seed), kills: 0, last_seen: None };
    let ran = trial.run();
    let is_verified = ran.report["status"] == "verified";
    let is_applied_as_verified = plan.is_staged && trial.apply();
    let applied = files(project, plan);
    trial.person.act(Act::Pop);

    let mut judged = judge_gates(project, plan.environment());
    let count = judged.len() as u32;
    let named = ran.report["gates"]["check"]["revision"].as_str();
    let last = named.and_then(|named| judged.remove(named)).unwrap_or_else(|| panic!("no final gate: {ran:?}"));
    assert_eq!(is_verified, last.ok, "{ran:?}");
    assert_eq!(trial.person.lost(), [""; 0], "lost {:?}: {ran:?}", trial.person.lines());
    let (files, kills, saves) = (files(project, plan), trial.kills, trial.person.saves());
    let ending = Ending { is_verified, revision: last.files, files, judged: count, kills, saves };
    // A free person may well save over a line that has just landed.
    if !setting.is_free {
        let mut expected = plan.sources.clone();
        for (file, line) in trial.person.lines() {
            let text = expected.entry((*file).into()).or_insert(format!("{FIRST_LINE}\n"));
            *text = text.replace(FIRST_LINE, line);
        }
        assert_eq!(ending.sources(), expected, "{ran:?}");
        if plan.is_staged {
            assert_eq!(is_applied_as_verified, is_verified && applied == ending.revision);
        } else if kills == 0 {
            assert_eq!(Some(&ending.revision), trial.last_seen.as_ref(), "the final revision is not the script's last");
        }
    }
    ending
}

/// Those of the checkout that belong in a revision.
fn files(project: &Project, plan: &Plan) -> Files {
    let left_out: Vec<_> = plan.environment().split('|').chain([".git"]).collect();
    let all = project.snapshot().into_iter().filter(|(_, (mode, _))| mode & libc::S_IFMT != libc::S_IFDIR);
    all.filter(|(path, _)| !left_out.iter().any(|folder| path.starts_with(folder)))
        .map(|(path, (_, bytes))| (path.display().to_string(), String::from_utf8(bytes).unwrap()))
        .collect()
}

struct Trial<'a> {
    plan: &'a Plan,
    project: &'a Project,
    setting: Setting,
    person: Person<'a>,
    /// Those at which the person has yet to act. A job waits at one for as long as it has a pipe.
    points: VecDeque<Point>,
    rng: Rng,
    kills: u32,
    /// The checkout as the person left it at the script's last point.
    last_seen: Option<Files>,
}

impl Trial<'_> {
    fn pipe(&self, name: &str) -> PathBuf {
        self.project.outside(&format!("hold-{name}"))
    }

    fn make_pipe(&self, name: &str) {
        rustix::fs::mkfifoat(rustix::fs::CWD, self.pipe(name), rustix::fs::Mode::RWXU).unwrap();
    }

    fn pass_point(&mut self) {
        let point = self.points.pop_front().unwrap();
        point.acts.iter().for_each(|act| self.person.act(*act));
        fs::remove_file(self.pipe(&point.name)).unwrap();
        if self.points.front().is_some_and(|next| next.name == IN_CHECK) {
            self.make_pipe(IN_CHECK);
            self.last_seen = Some(files(self.project, self.plan));
        }
    }

    /// The person's next move, if they have one.
    fn attend(&mut self) {
        if self.points.is_empty() && self.setting.is_free {
            let act = match self.rng.u8(..16) {
                // What they take back is in their own file alone: a job in an overlay could read it meanwhile.
                0 => Act::Stash(Some("src/m*")),
                1..4 => Act::harmless(&mut self.rng, &[OWN]),
                _ => Act::save(&mut self.rng, &SAVED),
            };
            return self.person.act(act);
        }
        let open =
            |point: &Point| File::options().write(true).custom_flags(libc::O_NONBLOCK).open(self.pipe(&point.name));
        // No check waits for a gate whose result is known, so the next point may be passed over.
        let reached = self.points.iter().take(2).enumerate().find_map(|(index, it)| Some((index, open(it).ok()?)));
        if let Some((index, _held)) = reached {
            (0..=index).for_each(|_| self.pass_point());
        }
    }

    fn invoke(&mut self, arguments: &[&str], may_kill: bool) -> Ran {
        let (project, way, mut rng) = (self.project, self.rng.u8(..3), self.rng.fork());
        let work = || match way {
            _ if !may_kill => project.swarm(arguments),
            0 => project.crash_at(&format!("journal:{}", rng.u8(1..30)), arguments),
            1 => project.crash_at(&format!("landing:{}", rng.u8(1..7)), arguments),
            _ => {
                let run = project.start(arguments);
                // The moment of the kill is the subject here, so this is a sleep and not a wait for an event.
                std::thread::sleep(Duration::from_millis(rng.u64(..400)));
                run.signal(Signal::KILL);
                run.wait()
            }
        };
        let ran = beside(|| self.attend(), work);
        if ran.code.is_none() {
            self.kills += 1;
            project.await_quiet();
            if self.points.len() < self.plan.points.len() && !self.setting.is_free {
                self.person.act(Act::harmless(&mut self.rng, &SAVED[..4]));
            }
        }
        ran
    }

    /// After a kill, or if a save has raced with the recovery of a landing.
    fn is_to_be_repeated(&self, ran: &Ran) -> bool {
        ran.code.is_none() || self.setting.is_free && ran.code == Some(2) && ran.stdout.contains("written; try again")
    }

    /// To its verdict.
    fn run(&mut self) -> Ran {
        let (project, is_free) = (self.project, self.setting.is_free);
        // A job that finds a file half saved gives up.
        let script = project.save(&self.plan.script(if is_free { &["conflict", "exit", "no_change"] } else { &[] }));
        let start: Vec<_> = ["script", &script].into_iter().chain(self.plan.is_staged.then_some("--stage")).collect();
        let resume: Vec<_> = ["resume", "last"].into_iter().chain(is_free.then_some("--without-landed")).collect();
        self.points.iter().filter(|point| point.name != IN_CHECK).for_each(|point| self.make_pipe(&point.name));
        let mut ran = self.invoke(&start, self.setting.kills > 0);
        loop {
            if ran.code == Some(2) && self.person.has_stash() && ran.stdout.contains("no longer there") {
                self.person.act(Act::Pop);
            } else if !self.is_to_be_repeated(&ran) {
                break;
            }
            let runs = project.swarm(&["runs", "--all"]).report.as_array().map_or(0, Vec::len);
            let arguments = if runs > usize::from(self.plan.is_warm) { &resume } else { &start };
            ran = self.invoke(arguments, self.kills < self.setting.kills);
        }
        assert!(ran.report["status"] == "verified" || ran.report["error"]["kind"] == "gate", "{ran:?}");
        while !self.points.is_empty() {
            self.pass_point();
        }
        ran
    }

    /// Whether it says that the checkout is now verified.
    fn apply(&mut self) -> bool {
        let mut ran = self.invoke(&["apply", "last"], self.setting.kills > 0);
        while self.is_to_be_repeated(&ran) {
            ran = self.invoke(&["apply", "last"], false);
        }
        assert!(ran.code == Some(0) || self.setting.is_free && ran.report["error"]["kind"] == "conflict", "{ran:?}");
        ran.report["verified"] == true
    }
}
