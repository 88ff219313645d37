//! A program that embeds the library. It takes a command's words, and prints the part of its document that is counted.

use std::{collections::BTreeMap, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use swarm::{
    agent::Session,
    authoring::{
        self, Continuation, Found, ScriptSource, Start,
        check::check,
        drafts::{Action, Drafts, Reuse, Step},
        libraries, rehearsal, testing,
    },
    config::Settings,
    engine::{self, Host},
    evidence::{self, Dossier},
    lua::{self, Setting, reference},
    maintenance,
    model::{Event, Report},
    report::{self, LogReader},
    router::Router,
    sessions,
    store::{Journaled, Page, RunFilter, RunRecord},
};

pub const FLAG: &str = "--as-library";

pub fn run(words: &[&str]) -> Result<ExitCode> {
    let program = Program { host: Host::new(Settings::load()?)?, here: &std::env::current_dir()? };
    println!("{}", program.run(words)?);
    Ok(ExitCode::SUCCESS)
}

struct Program<'a> {
    host: Host,
    here: &'a Path,
}

impl Program<'_> {
    fn run(&self, words: &[&str]) -> Result<Value> {
        let (host, here, store) = (&self.host, self.here, &self.host.store);
        Ok(match *words {
            ["script", "--dry-run", name] => {
                let rehearsal = rehearsal::rehearse(host, &self.start(authoring::locate(name.as_ref(), here)?, &[])?)?;
                ensure!(rehearsal.checked.ok, "the dry run found a fault");
                json!(rehearsal)
            }
            ["script", name, ref inputs @ ..] => {
                succeeded(authoring::start(host, &self.start(authoring::locate(name.as_ref(), here)?, inputs)?)?)?
            }
            ["run", "--prompt-file", file] => {
                let source = authoring::built_in_workflow("run").context("there is no `run` workflow")?;
                let inputs = [("prompt".into(), fs_err::read_to_string(file)?)].into();
                succeeded(authoring::start(host, &Start { inputs, ..self.start(source.into(), &[])? })?)?
            }
            ["check", name] => {
                let program = authoring::locate(name.as_ref(), here)?.source.store_in(here, BTreeMap::new(), store)?;
                json!(check(&Setting::new(host, here), &program, None)?)
            }
            ["docs"] => reference().into(),
            ["list"] => json!({ "workflows": authoring::list_workflows(host, here)? }),
            ["import", file] => json!({ "lua": authoring::import::import(file.as_ref())? }),
            ["test"] => {
                let (workspace, timeout) = (here.into(), Duration::from_secs(300));
                let all = testing::Selection { workspace, paths: Vec::new(), filter: String::new(), timeout };
                report::tests::document(&testing::run_tests(host, &all, |_| ())?)
            }
            ["lib", "add", name, url] => {
                libraries::add(&host.settings, here, name, url, None)?;
                json!({ "libraries": libraries::list(here)? })
            }
            ["draft", "run", name] => {
                succeeded(Drafts::of(here).run(host, name, BTreeMap::new(), Default::default(), Reuse::IfUnchanged)?)?
            }
            ["draft", "add", name, step, "--lua", lua] => {
                let step = Step { name: step.into(), action: Action::Lua(lua.into()), write: Vec::new(), phase: None };
                json!(Drafts::of(here).change(host, name, |text| text.add(&step, None))?)
            }
            ["session", ref words @ ..] => self.session(words)?,
            ["pools"] => json!(self.router()?.statuses_blocking(false)?),
            ["health"] => json!(maintenance::health(store, &self.router()?, 100)?),
            ["gc"] => json!(maintenance::collect_garbage(store, false)?),
            ["doctor", "--store"] => {
                json!({ "ok": maintenance::audit_store(&host.settings).iter().all(|finding| finding.level != maintenance::Level::Fault) })
            }
            ["cas", "get", blob] => store.get(blob.parse().map_err(anyhow::Error::msg)?)?.len().into(),
            ["runs", "--all", "--limit", most] => {
                let filter = RunFilter { workspace: None, statuses: Vec::new(), name: None, since: None };
                store.matching_runs(&filter, most.parse()?)?.len().into()
            }
            _ => self.on_run(words, &store.find_run("last", here)?)?,
        })
    }

    fn on_run(&self, words: &[&str], run: &RunRecord) -> Result<Value> {
        let (host, store, id) = (&self.host, &self.host.store, &run.id);
        Ok(match *words {
            ["resume", "last"] => succeeded(authoring::resume(host, id, &Continuation::default())?)?,
            ["resume", "last", "--preview"] => {
                json!({ "reused": authoring::preview(host, id, &Continuation::default())?.reused.len() })
            }
            ["test", "--replay", "last"] => report::tests::document(&[testing::replay(host, id)?]),
            ["wait", "last"] => succeeded(engine::last_report(store, id)?)?,
            ["cancel", "last"] => json!({ "run": id, "took_ms": engine::cancel(store, run, None)? }),
            ["answer", "last", question, text] => {
                json!(engine::answer(store, id, Some(question.parse()?), engine::Reply::Text(text))?)
            }
            ["undo", "last"] => json!(engine::undo(host, run, None, false)?),
            ["apply", "last"] => json!({ "changed": engine::apply_staged(host, run)?.0 }),
            ["verify", "last"] => {
                let again = evidence::recheck(&self.dossier(run)?)?;
                let source = ScriptSource::Text { name: again.name, text: again.script.into() };
                succeeded(authoring::start(host, &self.start(source.into(), &[])?)?)?
            }
            ["runs", "show", "last"] => json!({ "effects": store.effect_details(id, None)?.len() }),
            ["runs", "show", "last", "--limit", most] => {
                let page = Page { after: None, most: most.parse()? };
                json!({ "totals": store.outline(id, page)?.totals })
            }
            ["runs", "events", "last"] => {
                let (mut ended, is_end) = (0, |entry: &&Journaled| matches!(entry.event, Event::Ended { .. }));
                report::follow(store, id, 0, false, |page| ended += page.iter().filter(is_end).count())?;
                ended.into()
            }
            ["runs", "logs", "last", effect] => {
                let pieces = LogReader::new(store, id, effect.parse()?).read(usize::MAX)?;
                json!({ "stdout": pieces.iter().map(|piece| piece.text.lines().count()).sum::<usize>() })
            }
            ["runs", "report", "last"] => json!(self.dossier(run)?.evidence()?),
            ["runs", "export", "last", folder] => {
                let dossier = self.dossier(run)?;
                let page = ("report.html", report::evidence::page(&dossier.evidence()?)?);
                json!({ "effects": evidence::export(&dossier, &[page], folder.as_ref())? })
            }
            ["runs", "delete", "last", "--yes"] => {
                maintenance::delete_run(host, run)?;
                json!({ "deleted": id })
            }
            _ => bail!("there is no library call for {words:?}"),
        })
    }

    fn session(&self, words: &[&str]) -> Result<Value> {
        let store = &self.host.store;
        Ok(match *words {
            ["import", file] => {
                let connectors = lua::load_connectors(&self.host.settings.dirs)?;
                json!(sessions::import_file(store, &self.router()?, &connectors, file.as_ref())?)
            }
            ["list"] => json!(sessions::conversations(store, "")?),
            ["show", id] => {
                let mut events = 0;
                Session::load(store, sessions::find_conversation(store, id)?.head)?
                    .replay(store, |_, _| events += 1)?;
                json!({ "events": events })
            }
            ["export", id, "--to", pool] => {
                let conversation = sessions::find_conversation(store, id)?;
                json!(sessions::export(store, &self.router()?, &conversation, pool, self.here)?)
            }
            _ => bail!("there is no library call for {words:?}"),
        })
    }

    fn router(&self) -> Result<Router> {
        lua::router(&self.host.settings, &self.host.store)
    }

    fn start(&self, Found { source, ceiling }: Found, flags: &[&str]) -> Result<Start> {
        let pair = |flag: &&str| {
            let (name, value) = flag.strip_prefix("--input=")?.split_once('=')?;
            Some((name.into(), value.into()))
        };
        let inputs = flags.iter().map(pair).collect::<Option<_>>().context("only `--input=NAME=VALUE` is taken")?;
        Ok(Start { source, workspace: self.here.into(), inputs, grants: Default::default(), stage: false, ceiling })
    }

    fn dossier<'a>(&'a self, run: &'a RunRecord) -> Result<Dossier<'a>> {
        let header = check(&Setting::new(&self.host, self.here), &run.program, None)?;
        Dossier::open(&self.host, &self.router()?, run, header.gates, &header.allow.secrets)
    }
}

fn succeeded(report: Report) -> Result<Value> {
    ensure!(report.status.is_success(), "the run is {}: {:?}", report.status.name(), report.error);
    Ok(json!(report))
}
