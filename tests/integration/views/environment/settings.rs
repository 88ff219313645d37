//! Jobs see the package managers' settings without their secrets, which only setup gets, once granted.

use super::*;

const TOKEN: &str = "hunter22hunter22";
const NPMRC: &str = "registry=https://corp.test/\n//corp.test/:_authToken=hunter22hunter22\n";

/// Each file, with `SECRET` in it, must keep `corp.test` and lose the secret, however it was saved.
#[track_caller]
fn assert_redacted(path: &str, texts: &[&str]) {
    for text in texts.iter().map(|text| text.replace("SECRET", TOKEN)) {
        for (saved, is_linked) in [(text.clone(), false), (format!("\u{feff}{}", text.replace('\n', "\r\n")), true)] {
            let project = Project::new();
            let (place, real) =
                (project.home.join(path), project.home.join(if is_linked { "dotfiles/file" } else { path }));
            write(&real, &saved);
            if is_linked {
                std::fs::create_dir_all(place.parent().unwrap()).unwrap();
                std::os::unix::fs::symlink(&real, &place).unwrap();
            }
            let body = format!("return out('cat ~/{path}; cat {} || true')", real.display());
            let seen = value(&project, &body).to_string();
            assert!(seen.contains("corp.test") && !seen.contains("hunter22"), "{saved:?} is seen as {seen:?}");
            assert_eq!(std::fs::read_to_string(real).unwrap(), saved);
        }
    }
}

#[test]
fn npms_settings_are_seen_without_secrets() {
    assert_redacted(
        ".npmrc",
        &[
            "//corp.test/:_authToken=SECRET\nregistry=https://corp.test/\n",
            "@a:registry = \"https://corp.test/\"\n  \"//corp.test/:_authToken\" = \"SECRET\" ; mine",
            "_auth='SECRET=='\nregistry=https://corp.test/\n//corp.test/:_password=SECRET\n",
            "registry=https://ann:SECRET@corp.test/\n# //corp.test/:_authToken=SECRET\n",
            "key=\"-----BEGIN PRIVATE KEY-----\\nSECRET\"\nregistry=https://corp.test/\n",
        ],
    );
}

#[test]
fn pips_settings_are_seen_without_secrets() {
    assert_redacted(
        ".config/pip/pip.conf",
        &[
            "[global]\nindex-url = https://ann:SECRET@corp.test/simple\n",
            "[global]\nextra-index-url =\n    https://SECRET@corp.test/a\n    \
             https://ann@mail.test:p@SECRET@corp.test/b\n",
            "[global]\nindex-url: https://corp.test/\nproxy = ann:SECRET@proxy.test:3128\n",
        ],
    );
    assert_redacted(
        ".pip/pip.conf",
        &["[global]\nindex-url = https://corp.test/\nproxy = socks5://ann:SECRET@proxy.test\n"],
    );
}

#[test]
fn cargos_settings_are_seen_without_secrets() {
    assert_redacted(
        ".cargo/config.toml",
        &[
            "[registries.corp]\nindex = \"sparse+https://corp.test/\"\ntoken = \"Bearer SECRET\"\n",
            "[registries]\ncorp = { token = 'SECRET', index = 'https://ann:SECRET@corp.test/' }\n",
            "registries.corp.\"token\" = \"\"\"\nSECRET\"\"\"\nregistries.corp.index = 'https://corp.test/'\n",
        ],
    );
    let project = Project::new();
    write(&project.home.join(".cargo/credentials.toml"), format!("[registry]\ntoken = '{TOKEN}'\n"));
    assert_eq!(value(&project, "return out('cat ~/.cargo/credentials.toml || true')"), "");
}

#[test]
fn cargos_settings_are_still_toml_without_their_secrets() {
    for text in [
        "[registries.corp]\ntoken = 'SECRET' # mine\nindex = 'https://corp.test/'\n",
        "[registries]\ncorp = { index = 'https://corp.test/', token = 'SECRET' }\n",
        "registries.corp.token = 'SECRET'\nregistries.corp.index = 'https://corp.test/'\n",
        "[registries.corp]\nindex = 'https://corp.test/'\n[env]\nGITHUB_TOKEN = 'SECRET'\n",
    ] {
        let project = Project::new();
        write(&project.home.join(".cargo/config.toml"), text);
        let seen = value(&project, "return out('cat ~/.cargo/config.toml')");
        let table: toml::Table = seen.as_str().unwrap().parse().unwrap_or_else(|error| panic!("{text}\n{error}"));
        assert_eq!(table["registries"]["corp"]["index"].as_str(), Some("https://corp.test/"));
        assert_lacks(&seen.to_string(), "SECRET");
    }
}

#[test]
fn mavens_settings_are_seen_without_secrets() {
    let servers = [
        "<password>SECRET</password>",
        "<password>\n  <![CDATA[a</b>SECRET]]>\n</password>\n<passphrase>SECRET</passphrase>",
        "<configuration><httpHeaders><property><name>Private-Token</name>\
         <value>SECRET</value></property></httpHeaders></configuration>",
        "<password xml:space=\"preserve\">SECRET</password >",
    ];
    let mirror = "<mirrors><mirror><url>https://corp.test/</url></mirror></mirrors>";
    let texts =
        servers.map(|it| format!("<settings>\n<servers><server>{it}</server></servers>\n{mirror}</settings>\n"));
    assert_redacted(".m2/settings.xml", &texts.each_ref().map(String::as_str));
}

#[test]
fn the_settings_of_the_other_tools_are_seen_without_secrets() {
    for (path, text) in [
        (
            ".yarnrc.yml",
            "npmScopes:\n  a:\n    npmRegistryServer: \"https://corp.test\"\n    npmAuthToken: \"SECRET\"\n",
        ),
        (".yarnrc", "\"//corp.test/:_authToken\" \"SECRET\"\nregistry \"https://corp.test/\"\n"),
        (".bunfig.toml", "[install]\nregistry = { url = \"https://corp.test/\", token = \"SECRET\" }\n"),
        (".config/uv/uv.toml", "[[index]]\nurl = \"https://ann:SECRET@corp.test/simple\"\n"),
        (".config/go/env", "GOPROXY=https://ann:SECRET@corp.test,direct\n"),
        (
            ".gradle/gradle.properties",
            "corpPw = SECRET\norg.gradle.jvmargs=-Dsite=corp.test -Dhttps.proxyPassword=SECRET\n",
        ),
    ] {
        assert_redacted(path, &[text]);
    }
}

#[test]
fn settings_in_utf_16_or_at_a_place_that_a_variable_names_leak_nothing() {
    let project = Project::new();
    write(&project.home.join(".npmrc"), Vec::from_iter(NPMRC.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_lacks(&value(&project, "return out([[cat ~/.npmrc | tr -d '\\000']])").to_string(), TOKEN);

    let place = project.home.join("work/npmrc").display().to_string();
    write(Path::new(&place), NPMRC);
    let body = format!("return out([[cat ${{NPM_CONFIG_USERCONFIG:-~/.npmrc}}; cat {place} || true]])");
    let seen = value(&project.with_env("NPM_CONFIG_USERCONFIG", &place), &body).to_string();
    assert_has(&seen, "registry=https://corp.test/");
    assert_lacks(&seen, TOKEN);
}

#[test]
fn a_registrys_variable_is_inherited_without_its_login() {
    let project = Project::new().with_env("PIP_INDEX_URL", &format!("https://ann:{TOKEN}@corp.test/simple"));
    let body = "return out('echo $PIP_INDEX_URL ${NPM_TOKEN:-stripped}')";
    assert_eq!(value(&project.with_env("NPM_TOKEN", TOKEN), body), "https://corp.test/simple stripped\n");
}

/// Says where it finds the token, without printing that.
const LOOK: &str = "grep -qs hunter22 ~/.npmrc && printf file; test -z \"$NPM_TOKEN\" || printf variable; echo .";

/// Its setup needs the token of the file, and then runs `more`.
fn private(more: &str) -> Project {
    let npm = format!(
        "grep -q hunter22 ~/.npmrc || {{ echo 401 >&2; exit 1; }}
        mkdir node_modules; look > node_modules/left\n{more}"
    );
    let project = with_npm(Project::new()).with_program("npm", &npm).with_program("look", LOOK);
    write(&project.home.join(".npmrc"), NPMRC);
    project.with_env("NPM_TOKEN", "another22token22").committed()
}

fn check(project: &Project, line: &str, body: &str, grants: &[&str]) -> Ran {
    project.script_with(&lua(&gated(WRITE_ALL, line), body), &allowing(&[], grants))
}

#[test]
fn a_token_reaches_setup_alone_and_only_once_granted() {
    let project = with_bot(private(""), "hosts = {}", "look");
    for grants in [&[][..], &["credentials:cargo"]] {
        check(&project, "cat node_modules/left", "", grants).expect("failed").error("gate", "--allow credentials:npm");
    }
    let body = "return swarm.gate('g').output .. out('look') .. out('look', { network = 'registries' })
        .. swarm.agent('go').text";
    let ran = check(&project, "cat node_modules/left; look", body, &["credentials:npm"]).expect("verified");
    assert_eq!(ran.report["value"].as_str().map(str::trim), Some("filevariable.\n.\n.\n.\n."));
}

#[test]
fn a_token_that_setup_prints_is_masked_and_stored_nowhere() {
    let project = private("cat ~/.npmrc; echo $NPM_TOKEN; exit 1");
    let ran = check(&project, "cat node_modules/left", "", &["credentials:npm"]).expect("failed");
    assert_has(message(&ran), "_authToken=");
    for token in [TOKEN, "another22token22"] {
        assert_lacks(&format!("{}{}", ran.stdout, ran.stderr), token);
        assert_eq!(project.sh(&format!("grep -rl {token} ../state || true")), "");
    }
}

#[test]
fn a_token_that_setup_writes_to_the_environment_reaches_no_job() {
    let project = private("cp ~/.npmrc node_modules/log");
    let ran = check(&project, "cat node_modules/left", "", &["credentials:npm"]);
    ran.expect("failed").error("gate", "wrote a secret to a file");
}

#[test]
fn a_token_that_setup_writes_to_its_cache_reaches_no_job() {
    let project = private("mkdir -p ~/.npm/_logs; cp ~/.npmrc ~/.npm/_logs/debug.log");
    let search = "grep -rls hunter22 ~/.npm/ || true";
    let body = format!("return swarm.gate('g').output .. out('{search}')");
    let ran = check(&project, &format!("test -e node_modules/left; {search}"), &body, &["credentials:npm"]);
    assert_lacks(ran.report["value"].as_str().unwrap(), "debug.log");
    assert_eq!(project.sh(&format!("grep -rl {TOKEN} ../state || true")), "");
}

#[test]
fn a_hidden_file_stays_hidden_when_it_is_replaced_during_a_job() {
    let paths =
        [".netrc", ".npmrc", ".cargo/credentials.toml", ".config/git/credentials", ".m2/settings.xml", "keys/own"];
    for first in ["", "_authToken=old\n<password>old</password>"] {
        let project = holdable(Project::new()).with_config("[views]\nhide = ['~/keys/own']");
        paths.iter().for_each(|path| write(&project.home.join(path), first));
        let (home, all) = (project.home.display(), paths.join(" "));
        let body =
            format!("return out('hold; for home in ~ {home}; do cd $home; grep -ls hunter22 {all} || true; done')");
        let person = format!(
            "cd; for path in {all}; do echo '_authToken=<password>{TOKEN}</password>' > new; mv new $path; done"
        );
        assert_eq!(meanwhile(&project, &body, &person).value(), "", "{first}");
    }
}

#[test]
fn a_first_login_during_a_job_is_hidden_from_it() {
    let project = holdable(Project::new());
    let body = format!(
        "return out('hold; for home in ~ {}; do grep -ls hunter22 $home/.npmrc $home/.netrc || true; done')",
        project.home.display()
    );
    assert_eq!(meanwhile(&project, &body, &format!("echo _authToken={TOKEN} | tee ~/.npmrc > ~/.netrc")).value(), "");
}
