//! Paths, globs, the config and JSON.

use serde_json::{Value, json};
use swarm::{
    config::{Config, repair},
    model::{Globs, RelPath},
};

use super::{cases, mutate_document, mutate_text, pieces};
use crate::support::Project;

#[test]
fn a_path_that_is_accepted_stays_inside() {
    for mut random in cases(3000) {
        let text = pieces(&mut random, &["a", "/", "/", ".", "..", "\0", "\\", "é", " "], 8);
        let Ok(path) = RelPath::parse(text.as_bytes()) else { continue };
        let is_plain = |part: &str| !["", ".", ".."].contains(&part) && !part.contains('\0');
        assert!(path.is_root() || path.to_string().split('/').all(is_plain), "{text:?}");
        assert_eq!(RelPath::parse(path.as_bytes()), Ok(path));
    }
}

#[test]
fn a_walk_reaches_every_path_that_globs_match() {
    let parts = ["a", "a", "b", "/", "/", "*", "**", "**", "?", "[", "]", "{", "}", ",", "\\", ".", "!", "-", "é"];
    let paths = ["a", "b", "ab", "a/a", "a/b", "b/a", "a/b/a", "ab/a", "[a]/b", "a/é", "*/a"];
    let mut matched = 0;
    for mut random in cases(600) {
        let [yes, no] = [(); 2].map(|()| pieces(&mut random, &parts, 4));
        for texts in [[yes, format!("!{no}")], ["**".into(), format!("!{no}")]] {
            let Ok(globs) = Globs::parse(&texts) else { continue };
            for path in
                paths.map(|path| RelPath::parse(path.as_bytes()).unwrap()).iter().filter(|path| globs.matches(path))
            {
                assert!(path.ancestors().all(|folder| globs.may_match_below(&folder)), "{texts:?} on {path}");
                matched += 1;
            }
        }
    }
    assert!(matched > 1000);
}

#[test]
fn a_damaged_config_is_repaired_once_and_keeps_its_lines() {
    let config = "allow = [\n  \"network\",\n]\nmax_agents = 600\n\n[views]\nhide = [\"~/a\"]\n\n[pools.a]\ntier = 2 # why\nenv = { A = \"b\" }\n[pools.b]\nconnector = \"a\"\n";
    let mut repaired = 0;
    for mut random in cases(300) {
        let text = mutate_text(&mut random, config);
        // It refuses where a pool's account is at stake.
        let Ok((mended, faults)) = repair(&text, |name| name == "a") else { continue };
        repaired += usize::from(!faults.is_empty());
        assert!(toml::from_str::<Config>(&mended).is_ok(), "{text:?}");
        assert_eq!(mended.lines().count(), text.lines().count(), "{text:?}");
        assert_eq!(repair(&mended, |name| name == "a").unwrap().1, [""; 0], "{text:?}");
    }
    assert!(repaired > 30, "{repaired}");
}

#[test]
fn json_comes_back_as_it_went_in_or_is_refused() {
    let seed = br#"[[1, -2.5e3, "a\"\\\u00e9\n"], {"k": [], "e": {}, "t": true}, [null, 9007199254740993], "x"]"#;
    let texts: Vec<_> = cases(400).map(|mut random| mutate_document(&mut random, seed)).collect();
    let separator = b"\n<next>\n".as_slice();
    let project = Project::new().with("texts", [texts.join(separator), separator.into()].concat());
    let lua = "local results = {}
        for text in swarm.fs.read('texts'):gmatch('(.-)\\n<next>\\n') do
          local ok, value = pcall(swarm.json.decode, text)
          results[#results + 1] = ok and swarm.json.encode(value)
          swarm.now() -- A wait, which restarts the limit on processor time.
        end
        return results";
    /// A null field is nil in Lua, and so is absent.
    fn without_nulls(value: &mut Value) {
        value.as_array_mut().into_iter().flatten().for_each(without_nulls);
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(without_nulls);
        }
    }
    let results = project.script(lua).value();
    for (index, text) in texts.iter().enumerate() {
        let expected = serde_json::from_slice::<Value>(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
        let has_long_integer = text.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 19);
        match (expected, results[index].as_str()) {
            (Ok(mut expected), Some(back)) => {
                without_nulls(&mut expected);
                assert_eq!(serde_json::from_str::<Value>(back).unwrap(), expected, "{}", text.escape_ascii());
            }
            (expected, _) => {
                assert!(
                    results[index] == json!(false) && (expected.is_err() || has_long_integer),
                    "{}",
                    text.escape_ascii()
                );
            }
        }
    }
}
