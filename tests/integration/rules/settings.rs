//! Repairing and saving the config.

use std::os::unix::fs::PermissionsExt;

use swarm::config::{Config, Saving, repair, save};

#[test]
fn what_is_sound_stays_in_force_and_the_rest_stays_as_comments() {
    let text = "allow = [\"network\"]\ncolour = 3\n[pools.a]\ntier = 9\ncost = 2\n[pools.b\ncost = 5\n[pools.gone]\ntier = 1\n";
    let (mended, faults) = repair(text, |name| name != "gone").unwrap();
    let config: Config = toml::from_str(&mended).unwrap();
    let found = (config.allow.len(), config.pools.len(), config.pools["a"].cost, faults.len());
    assert_eq!(found, (1, 1, Some(2.0), 4), "{mended}");
    assert_eq!(mended.replace("# ", ""), text);
}

#[test]
fn a_pool_is_not_left_without_its_server_account_or_reserve() {
    let lines = [
        "base_url = http://localhost:1",
        "baseURL = 'localhost'",
        "env = { HOME = ~/two }",
        "evn = { KEY = 'two' }",
        "connector = a",
        "connector = 'gone'",
        "reserve = 50%",
        "args = [\n  '--profile',\n  two,\n]",
        "[pools.a.env]\nPROFILE = two",
        "[pools.b\nenv.PROFILE = 'two'",
        "pools.b]\nenv.PROFILE = 'two'",
        "[pool.b]\nreserve = 50",
        "resrve = 20",
        "evn.PROFILE = 'work'",
        "model = small",
    ];
    for line in lines {
        let refusal = repair(&format!("[pools.a]\n{line}\n[pools.c]\n"), |name| name != "gone").unwrap_err();
        assert!(refusal.to_string().ends_with("by hand"), "{line}");
    }
}

#[test]
fn a_hidden_path_or_a_limit_is_not_given_up() {
    for text in [
        "[views]\nhide = ['.env', ~/private]",
        "[views]\nhide = [\n'.env',\nprivate,\n]",
        "[views]\nhidden = ['.env']",
        "[veiws]\nhide = ['.env']",
        "max_agent = 3",
    ] {
        assert!(repair(text, |_| true).unwrap_err().to_string().ends_with("by hand"), "{text}");
    }
    assert_eq!(repair("[views]\ncaches = ~/x", |_| true).unwrap().0, "[views]\n# caches = ~/x\n");
}

#[test]
fn another_fault_in_such_a_pool_is_repaired() {
    let pool = "[pools.a]\nenv = { HOME = '~/two' }\nreserve = 50\n";
    for line in ["tier = high", "stray words", "# \u{1} see ~/notes"] {
        let (mended, _) = repair(&format!("{pool}{line}\n"), |_| true).unwrap();
        assert_eq!(mended, format!("{pool}# {}\n", line.replace('\u{1}', "")));
    }
}

#[test]
fn any_text_is_repaired_unless_it_may_choose_an_account() {
    let pieces = ["[", "]", "pools", ".a", "\n", "\r", " = ", "\"", "\"\"\"", "#", "\u{1}", "tier", "1", "{", "allow"];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2000 {
        let text: String = (0..random.usize(1..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match repair(&text, |_| false) {
            Ok((mended, _)) => assert!(toml::from_str::<Config>(&mended).is_ok(), "{text:?}"),
            Err(_) => assert!(text.contains("pools") && text.contains(['{', '=']), "{text:?}"),
        }
    }
}

#[test]
fn a_link_and_a_mode_outlast_a_save_and_new_settings_are_private() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    let state = || (std::fs::read(&file).unwrap(), file.metadata().unwrap().permissions().mode() & 0o777);
    assert!(save(&file, b"1", Saving::Settings).unwrap());
    assert_eq!(state(), (b"1".to_vec(), 0o600));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    assert!(save(&link, b"2", Saving::Source).unwrap());
    assert!(!save(&link, b"3", Saving::NewSource).unwrap());
    assert_eq!((state(), link.is_symlink()), ((b"2".to_vec(), 0o666), true));
}
