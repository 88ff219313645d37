use std::process::Command;

use crate::support::Project;

const MARKUP: &str = "\"><img src=x onerror=alert(1)></pre><script>alert(1)</script>";

/// The page of a run that puts markup wherever a script or an agent can put text.
fn page_of_markup(project: &Project) -> String {
    let script = format!(
        "local text = [[{MARKUP}]] .. ('w'):rep(150)
        swarm.workflow {{ name = text, allow = {{ write = '**' }}, gates = {{ [text] = {{ check = {{ 'sh', '-c', 'echo $0; false', text }} }} }} }}
        swarm.phase(text)
        swarm.parallel {{ [text] = function() swarm.agent(text) end, quick = function() swarm.now() end }}
        swarm.fs.write((text:gsub('/', '')), text)
        return text"
    );
    project.script(&script).expect("failed").error("gate", "does not pass");
    assert_eq!(project.swarm(&["runs", "report", "last", "--html", "../page.html"]).code, Some(0));
    project.read("../page.html").unwrap()
}

#[test]
fn the_page_is_self_contained_and_its_links_lead_somewhere() {
    let page = page_of_markup(&Project::new().with_agent("a", "cat"));
    assert!(page.matches("onerror=alert(1)").count() > 10 && !page.contains("<img") && !page.contains("<script"));
    let links: Vec<_> = page.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(links.contains(&"#s0-4") && links.contains(&"#e1"), "{links:?}");
    for link in links {
        assert!(page.contains(&format!("id=\"{}\"", link.strip_prefix('#').unwrap())), "{link}");
    }
    let places =
        ["<h1>", ">Gates<", ">Timeline<", ">Cost<", ">Files changed<", ">Script<"].map(|part| page.find(part).unwrap());
    assert!(places.is_sorted());
}

#[test]
#[ignore = "needs chromium"]
fn real_tools_chromium_shows_the_page_at_a_phones_width_in_light_and_dark() {
    let project = Project::new().with_agent("a", "cat");
    page_of_markup(&project);
    let probe = "<iframe src=page.html width=360 height=700></iframe><script>onload = () => {
        const page = frames[0].document, root = page.documentElement;
        page.querySelectorAll('details').forEach(part => part.open = true);
        const facts = [page.querySelectorAll('img, script').length, root.scrollWidth - root.clientWidth,
          page.querySelector('.bar.critical').offsetWidth > 0, frames[0].getComputedStyle(page.body).backgroundColor];
        document.body.textContent = 'facts: ' + facts.join(' ');
    }</script>";
    project.write("../probe.html", probe);
    for (scheme, background) in [(1, "rgb(255, 255, 255)"), (0, "rgb(17, 21, 26)")] {
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom";
        let mut browser = Command::new("chromium");
        browser.args(flags.split_whitespace()).args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        browser.env("HOME", &project.home).arg(format!("--user-data-dir={}", project.outside("profile").display()));
        browser.arg(format!("--blink-settings=preferredColorScheme={scheme}")).arg(project.outside("probe.html"));
        let output = browser.output().expect("chromium is on PATH");
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(&format!("facts: 0 0 true {background}")),
            "{output:?}"
        );
    }
}

#[test]
fn the_page_replaces_only_an_earlier_page_or_an_empty_file() {
    let project = Project::new().with("index.html", "<!doctype html>mine").with("empty.html", "");
    project.script("return 1").value();
    let write = |file| project.swarm(&["runs", "report", "last", "--html", file]);
    write("index.html").expect("refused").error("invalid", "not the page of a report");
    assert_eq!(project.read("index.html").unwrap(), "<!doctype html>mine");
    assert_eq!([write("empty.html").code, write("empty.html").code], [Some(0); 2]);
    assert!(project.read("empty.html").unwrap().contains(">Timeline<"));
}
