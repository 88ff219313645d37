//! Runs the type checker and the lints over a script and the modules that it requires.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use emmylua_code_analysis::{
    DiagnosticCode, EmmyLuaAnalysis, Emmyrc, EmmyrcLuaVersion, FileId, WorkspaceId, load_resource_from_include_dir,
};
use emmylua_parser::{LuaAstNode, LuaCallExpr, LuaExpr, LuaIndexExpr, LuaSyntaxNode};
use mlua::Lua;

use super::{Diagnostic, FUTILE, envelope::Envelope, flow::Facts, spots::Marked, text_of, tree::*, when};
use crate::{
    authoring::tokens::code,
    lua::{Machine, Setting, compile, definitions, find_module, invalid, lua_error, module_name},
    model::{Failure, Kind, Site},
    store::{Program, Source, Store},
};

/// Anything larger is data, and would take the type checker too long.
const LARGEST: usize = 256 << 10;
/// The type checker recurses over an expression, however long.
const STACK: usize = 512 << 20;

/// What the lints know while they look at one file.
pub struct Lints<'a> {
    pub tree: &'a Tree<'a>,
    pub facts: &'a Facts,
    pub envelope: &'a Envelope,
    /// A sandbox in which nothing has run.
    pub lua: &'a Lua,
    /// By the name given to `require`.
    pub modules: &'a BTreeMap<&'a str, String>,
    pub is_module: bool,
    name: &'a str,
    /// The script handles this module's failure to load.
    is_optional: bool,
    found: RefCell<Vec<Diagnostic>>,
}

impl Lints<'_> {
    /// The key of the module that a call requires in so many words.
    pub fn required(&self, call: &LuaCallExpr) -> Option<String> {
        self.tree.callee(call).filter(|callee| callee == "require")?;
        Some(module_name(self.name, &self.tree.string(arguments(call).first()?)?))
    }

    /// As in `swarm.exec`, `std.retry.run`, or `string.gsub` for a method of that name.
    pub fn callee(&self, call: &LuaCallExpr) -> Option<String> {
        let in_module = || {
            let LuaExpr::IndexExpr(index) = self.tree.origin(&call.get_prefix_expr()?) else { return None };
            Some(format!("{}.{}", self.required(&self.tree.producer(&index)?)?, key(&index)?))
        };
        self.tree.callee(call).or_else(in_module).or_else(|| Some(format!("string.{}", method(call)?)))
    }

    /// Whether the script or a module has this text anywhere.
    pub fn mentions(&self, text: &str) -> bool {
        self.modules.values().any(|source| source.contains(text))
    }

    pub fn may_be_handled(&self, node: &LuaSyntaxNode) -> bool {
        self.facts.catches && self.tree.is_protected(node, &mut HashSet::new())
    }

    /// Nobody reads this far, so advice that takes a search can be left out.
    pub fn has_found_many(&self) -> bool {
        self.found.borrow().len() > 100
    }

    /// Applies lints to every node of the type that they take.
    pub fn each<N: LuaAstNode>(&self, lints: &[fn(&Self, &N) -> Option<()>]) {
        for node in self.tree.all() {
            lints.iter().for_each(|lint| _ = lint(self, &node));
        }
    }

    /// A mistake that the script may handle is never an error, though nobody means to handle a misspelling.
    pub fn report(&self, node: &LuaSyntaxNode, failure: Failure, sure: bool) -> Option<()> {
        let is_handled = sure && (self.is_optional || self.may_be_handled(node));
        match is_handled && failure.message.contains("; did you mean") {
            true => self.futile(node, failure.message),
            false => self.report_regardless(node, failure, sure && !is_handled),
        }
    }

    /// For a call that the host is sure to refuse.
    pub fn refuse(&self, node: &LuaSyntaxNode, message: String) -> Option<()> {
        self.report(node, invalid(message), true)
    }

    /// For code that runs, and does not do what it seems to. It `is_futile` if there is no other way to read it.
    pub fn warn(&self, node: &LuaSyntaxNode, message: impl Into<String>, is_futile: bool) -> Option<()> {
        let kind = if is_futile && !self.is_optional { FUTILE } else { Kind::SCRIPT };
        self.report_regardless(node, kind.because(message), false)
    }

    pub fn futile(&self, node: &LuaSyntaxNode, message: impl Into<String>) -> Option<()> {
        self.warn(node, message, true)
    }

    pub fn report_regardless(&self, node: &LuaSyntaxNode, failure: Failure, sure: bool) -> Option<()> {
        let (line, column) = self.tree.place(node);
        let failure = failure.at(Site { file: Some(self.name.into()), line: Some(line) });
        self.found.borrow_mut().push(Diagnostic::new(failure, sure).at_column(Some(column)));
        Some(())
    }
}

/// A script and its modules, by the name given to `require`. The script is the module with no name.
struct Files<'a> {
    sources: BTreeMap<&'a str, &'a Source>,
    texts: &'a BTreeMap<&'a str, String>,
    analysis: &'a EmmyLuaAnalysis,
    trees: &'a BTreeMap<&'a str, Tree<'a>>,
    facts: Facts,
}

fn study<T: Send>(store: &Store, program: &Program, with: impl FnOnce(Files) -> Result<T> + Send) -> Result<T> {
    let work = || {
        let modules = program.modules.iter().map(|(name, source)| (&**name, source));
        let sources = BTreeMap::from_iter(modules.chain([("", &program.script)]));
        let texts = sources.iter().map(|(name, source)| Ok((*name, text_of(source, store)?)));
        let texts: BTreeMap<&str, String> = texts.collect::<Result<_>>()?;
        let (analysis, files) = index(&texts)?;
        let model = |file| analysis.compilation.get_semantic_model(file).context("the type checker lost a file");
        let trees = files.iter().map(|(name, file)| Ok((*name, Tree::new(model(*file)?))));
        let trees: BTreeMap<&str, Tree> = trees.collect::<Result<_>>()?;
        let facts = Facts::gather(trees.iter(), trees.len() < texts.len());
        with(Files { sources, texts: &texts, analysis: &analysis, trees: &trees, facts })
    };
    std::thread::scope(|scope| {
        let studying = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work)?;
        studying.join().map_err(|_| anyhow!("the checker crashed"))?
    })
}

pub fn mark(store: &Store, program: &Program) -> Result<Marked> {
    study(store, program, |Files { sources, texts, trees, .. }| {
        let mut marked = Marked::default();
        let own = || trees.iter().filter(|(module, _)| !module.starts_with("std."));
        marked.assigned = Facts::gather(own(), false).fields;
        own().for_each(|(module, tree)| marked.add(module, &sources[module].name, &texts[module], tree));
        Ok(marked)
    })
}

/// Whether the code reads `swarm.NAME`, by any alias, to call it or to pass it on.
pub fn uses_call(store: &Store, program: &Program, name: &str) -> Result<bool> {
    study(store, program, |Files { texts, trees, .. }| {
        let path = Some(format!("swarm.{name}"));
        let reads = |tree: &Tree| {
            tree.all::<LuaIndexExpr>().any(|it| !is_assigned(it.syntax()) && tree.path(&LuaExpr::IndexExpr(it)) == path)
        };
        // A file that is too large or deep for a tree still has tokens.
        let has_name = |text| code(text).any(|token| token.text == name);
        Ok(texts.iter().any(|(module, text)| trees.get(module).map_or_else(|| has_name(text), reads)))
    })
}

pub fn lint(setting: &Setting, program: &Program, envelope: &Envelope) -> Result<Vec<Diagnostic>> {
    study(&setting.host.store, program, |files| lint_files(setting, program, envelope, files))
}

fn lint_files(setting: &Setting, program: &Program, envelope: &Envelope, files: Files) -> Result<Vec<Diagnostic>> {
    let Files { sources, texts: modules, analysis, trees, ref facts } = files;
    let (store, sandbox) = (&setting.host.store, Machine::new(setting, program)?);
    let (mut found, mut seen, mut waiting) = (Vec::new(), HashSet::new(), vec![(String::new(), false)]);
    while let Some((module, is_optional)) = waiting.pop() {
        if module.starts_with("std.") || !seen.insert(module.clone()) {
            continue;
        }
        let (lua, Source { name, hash, .. }, is_module) = (&sandbox.lua, sources[&*module], !module.is_empty());
        if let Err(failure) = compile(lua, name, &store.get(*hash)?, None) {
            found.push(Diagnostic::new(failure, !is_optional));
            continue;
        }
        let Some(tree) = trees.get(&*module) else {
            let size = format!("over {} KiB, or {DEEPEST} levels deep", LARGEST >> 10);
            let failure = Kind::SCRIPT.because(format!("only the syntax is checked of a file {size}"));
            found.push(Diagnostic::new(failure.at(Site { file: Some(name.clone()), line: None }), false));
            continue;
        };
        let lints =
            Lints { tree, facts, envelope, lua, modules, is_module, name, is_optional, found: RefCell::default() };
        lints.names();
        lints.habits();
        lints.comparisons();
        lints.commands();
        lints.verdicts();
        lints.waste();
        lints.each(&[Lints::prompts, Lints::schemas]);
        lints.calls().map_err(lua_error)?;
        for call in tree.all::<LuaCallExpr>() {
            let (Some(wanted), node) = (lints.required(&call), call.syntax()) else { continue };
            if program.modules.contains_key(&wanted) {
                waiting.push((wanted, is_optional || lints.may_be_handled(node)));
            } else if wanted == "swarm" {
                lints.refuse(node, "`swarm` is a global, not a module; drop this `require`".into());
            } else if wanted == "swarm.test" {
                lints.report(node, Kind::INVALID.because("this is a test; run it with `swarm test`"), false);
            } else if let Err(error) = find_module(&program.script, &wanted, store) {
                lints.report(node, Failure::from_error(error, Kind::INVALID), true);
            }
        }
        let own = lints.found.into_inner();
        let flagged: HashSet<_> = own.iter().map(|diagnostic| diagnostic.line).collect();
        let doubts = type_doubts(analysis, tree.model.get_file_id(), name);
        found.extend(own.into_iter().chain(doubts.filter(|doubt| !flagged.contains(&doubt.line))));
    }
    Ok(found)
}

fn index<'a>(texts: &BTreeMap<&'a str, String>) -> Result<(EmmyLuaAnalysis, BTreeMap<&'a str, FileId>)> {
    let mut config = Emmyrc::default();
    config.runtime.version = EmmyrcLuaVersion::Lua54;
    let wanted = [DiagnosticCode::ParamTypeMismatch, DiagnosticCode::CallNonCallable];
    config.diagnostics.disable = DiagnosticCode::all().into_iter().filter(|code| !wanted.contains(code)).collect();
    let mut analysis = EmmyLuaAnalysis::new();
    analysis.update_config(Arc::new(config));
    analysis.compilation.get_db_mut().get_module_index_mut().add_workspace_root("/std".into(), WorkspaceId::STD);
    analysis.add_main_workspace("/script".into());

    let is_needed = |library: &str| match library {
        "builtin" | "global" | "string" => true,
        "coroutine" | "math" | "table" | "utf8" => texts.values().any(|text| text.contains(&format!("{library}."))),
        _ => false,
    };
    let libraries = load_resource_from_include_dir().into_iter().filter_map(|file| {
        let name = file.path.strip_prefix("std/")?.strip_suffix(".lua").filter(|name| is_needed(name))?;
        Some((format!("/std/{name}.lua").into(), Some(without_prose(&file.content))))
    });
    let api = ("/std/swarm.lua".into(), Some(without_prose(definitions::TEXT)));
    analysis.update_files_by_path(libraries.chain([api]).collect());

    // Modules come first, so that the script sees their types.
    let mut files = BTreeMap::new();
    let is_small = |text: &str| text.len() <= LARGEST && parse_if_shallow(text).is_some();
    for (name, text) in texts.iter().rev().filter(|(_, text)| is_small(text)) {
        let stem = if name.is_empty() { "-".into() } else { name.replace('.', "/") };
        let file = analysis.update_file_by_path(&PathBuf::from(format!("/script/{stem}.lua")), Some(text.clone()));
        files.insert(*name, file.with_context(|| format!("cannot check module `{name}`"))?);
    }
    Ok((analysis, files))
}

/// Most of a file of definitions is for people, and takes time to parse.
fn without_prose(text: &str) -> String {
    let matters = |line: &&str| {
        !line.starts_with("--")
            || line.trim_start_matches(['-', ' ']).starts_with(['@', '|'])
            || line.starts_with("---  ") && line.contains(':')
    };
    text.lines().filter(matters).flat_map(|line| [line, "\n"]).collect()
}

/// Inference can be wrong, so these only warn. It is wrong too often about nil, tables and whole numbers to mention those.
fn type_doubts(analysis: &EmmyLuaAnalysis, file: FileId, name: &str) -> impl Iterator<Item = Diagnostic> {
    let doubts = analysis.diagnose_file(file, Default::default()).unwrap_or_default().into_iter();
    doubts.filter_map(move |doubt| {
        let message = doubt.message.split(". ").next()?.trim_end_matches('.');
        let found = message.rsplit("but found").next()?;
        let is_vague = ["?", "nil", "unknown", "any", "{", "("].iter().any(|vague| found.contains(vague));
        when(!is_vague && !message.contains("`integer"))?;
        let (line, column) = (Some(doubt.range.start.line + 1), Some(doubt.range.start.character + 1));
        let failure = Kind::SCRIPT.because(message).at(Site { file: Some(name.into()), line });
        Some(Diagnostic::new(failure, false).at_column(column))
    })
}
