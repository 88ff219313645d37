//! What swarm turns into Lua: imported specs and drafts.

use std::path::Path;

use mlua::Lua;
use swarm::{
    authoring::{
        drafts::{Action, Step, Text},
        import::as_lua,
    },
    model::Bytes,
};

use super::{AWKWARD, cases, mutate, mutate_document, mutate_text, pick, pieces};

#[test]
fn a_spec_that_is_accepted_gives_lua_that_compiles() {
    let (lua, mut accepted) = (Lua::new(), 0);
    for name in ["links.json", "retries.json", "release.yaml", "outward.yaml"] {
        let spec = std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/integration/importing").join(name));
        for mut random in cases(100) {
            let text = mutate_document(&mut random, spec.as_ref().unwrap());
            let Ok(source) = as_lua(Path::new(name), text.clone()) else { continue };
            let compiled = lua.load(&source).into_function();
            assert!(compiled.is_ok(), "{}\n{compiled:?}", text.escape_ascii());
            accepted += 1;
        }
    }
    assert!(accepted > 20);
}

fn step(action: Action, write: &[&str]) -> Step {
    Step { name: "new".into(), action, write: write.iter().map(|glob| glob.to_string()).collect(), phase: None }
}

#[test]
fn a_prompt_in_a_draft_stays_text() {
    let lua = Lua::new();
    let stubs = "print = type swarm = { workflow = type, agent = function(p) prompt = p return { text = '' } end }";
    lua.load(stubs).exec().unwrap();
    for mut random in cases(300) {
        let text = pieces(&mut random, AWKWARD, 6);
        let prompt = [mutate(&mut random, text.as_bytes()), b"z".into()].concat();
        let draft = Text::blank("d").unwrap().add(&step(Action::Prompt(Bytes(prompt.clone())), &[]), None).unwrap();
        lua.load(&draft.text).exec().unwrap();
        assert_eq!(*lua.globals().get::<mlua::LuaString>("prompt").unwrap().as_bytes(), prompt, "{}", draft.text);
        assert_eq!(draft.steps(), ["new"]);
    }
}

#[test]
fn an_edit_of_a_draft_keeps_it_lua_and_keeps_the_other_steps() {
    let seed = "-- notes\nswarm.workflow {\n  name = 'd', -- why\n  allow = { write = { \"a\" } },\n}\n\n-- step: one\nprint([[\n-- step: no\n]])\n\n-- about two\n-- step: two\nswarm.phase(\"p\")\nprint('a\\'b', 1) --[==[ c ]==]\n";
    let (lua, mut edited) = (Lua::new(), 0);
    let compiles = |text: &str| lua.load(text).into_function().is_ok();
    for mut random in cases(600) {
        let text = mutate_text(&mut random, seed);
        let Ok(draft) = Text::parse(text.clone()) else { continue };
        let mut steps = draft.steps();
        let before = (!steps.is_empty() && random.bool()).then(|| pick(&mut random, &steps).clone());
        let added = draft.add(&step(Action::Command(vec!["true".into()]), &["b/**"]), before.as_deref());
        let (Ok(added), true) = (added, compiles(&text)) else { continue };
        assert_eq!(added.remove("new").unwrap().steps(), steps, "{text:?}");
        steps.insert(steps.iter().position(|name| Some(name) == before.as_ref()).unwrap_or(steps.len()), "new".into());
        assert_eq!(added.steps(), steps, "{text:?}");
        assert!(compiles(&added.text), "{text:?}\n{}", added.text);
        edited += 1;
    }
    assert!(edited > 50);
}

#[test]
fn no_step_goes_inside_a_statement() {
    let add = |text: &str| Text::parse(text.into())?.add(&step(Action::Command(vec!["true".into()]), &[]), Some("b"));
    for (first, second) in
        [("print", "{ 1 }"), ("print", "'x'"), ("print", "(1)"), ("local a = 1", "+ 2"), ("local a =", "f()")]
    {
        let refusal = add(&format!("-- step: a\n{first}\n-- step: b\n{second}\n")).err().unwrap();
        assert!(refusal.to_string().contains("a statement runs on"), "{refusal}");
    }
    assert!(add("-- step: a\nprint()\n-- step: b\n;(print)()\n").is_ok());
}
