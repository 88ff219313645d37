//! The way out through the proxy, and which jobs reach which hosts.

use super::*;

/// The status that a command gets for each of these, which are curl's arguments.
fn statuses(project: &Project, requests: &[&str], grants: &[&str]) -> (String, String) {
    let lines: String = requests.iter().map(|request| format!("status {request}; echo\n")).collect();
    let (ran, log) = run_on_island(project, &format!("return out([[{lines}]])"), grants);
    (ran.value().as_str().unwrap().trim().replace('\n', " "), log)
}

/// curl's arguments for a tunnel, and for printing the proxy's answer before the server's.
fn tunnel(place: &str) -> String {
    format!("--proxytunnel -w '%{{http_connect}}/%{{http_code}}' http://{place}")
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_host_has_the_ports_of_the_web_unless_its_grant_names_one() {
    for project in on_both_views(online) {
        let places = ["docs.test", "docs.test:443", "docs.test:8080", "db.test:8080", "db.test", "sub.docs.test"];
        let grants = ["host:docs.test", "host:db.test:8080"];
        assert_eq!(statuses(&project, &places, &grants).0, "200 200 403 200 403 403");
        let tunnels = places.map(tunnel);
        let (got, _) = statuses(&project, &tunnels.each_ref().map(String::as_str), &grants);
        assert_eq!(got, "200/200 200/200 403/000 200/200 403/000 403/000");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_request_goes_whole_to_the_host_that_was_judged() {
    for project in on_both_views(online) {
        let body = "return out([[seq 100000 > $TMPDIR/sent
            get -H Expect: --data-binary @$TMPDIR/sent 'docs.test/up?a=b' | cmp - $TMPDIR/sent
            get -H 'Host: other.test' DOCS.test./page]])";
        let (ran, log) = run_on_island(&project, body, &["host:Docs.Test"]);
        assert_eq!(ran.value(), "site");
        let served: Vec<_> = log.lines().filter(|line| line.starts_with("site")).collect();
        assert_eq!(served, ["site docs.test POST /up?a=b", "site docs.test GET /page"]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_each_request_of_a_connection_is_judged() {
    for project in on_both_views(online) {
        let body = "return out([[curl --silent -w '%{stderr}%{http_code}/%{num_connects} ' \
                    one.test docs.test two.test 2>&1 >/dev/null]])";
        let (ran, log) = run_on_island(&project, body, &["host:docs.test"]);
        assert_has(ran.value().as_str().unwrap(), "403/1 200/0 403/");
        assert_eq!(log.lines().find(|line| !line.contains("docs.test")), None);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_refused_name_is_never_resolved() {
    for project in on_both_views(online) {
        let requests = ["docs.test", "one.test", &tunnel("two.test:443"), "--noproxy '*' three.test"];
        let (got, log) = statuses(&project, &requests, &["host:docs.test", "host:*.docs.test"]);
        assert_eq!(got, "200 403 403/000 000");
        assert_has(&log, "lookup docs.test");
        assert_eq!(log.lines().find(|line| !line.contains("docs.test")), None);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_wildcard_reaches_only_public_addresses_and_a_name_any() {
    for project in on_both_views(online) {
        let names = ["www.site.test", "inner.site.test", "local.site.test", "mixed.site.test", "site.test"];
        let (got, log) =
            statuses(&project, &[&names[..], &[&tunnel("inner.site.test")]].concat(), &["host:*.site.test"]);
        assert_eq!(got, "200 403 403 403 403 403/000");
        assert_eq!(log.matches("GET").count(), 1, "{log}");
        let addresses = ["11.0.0.1", "10.0.0.1", "--noproxy '' 127.0.0.1", "--noproxy '' localhost"];
        assert_eq!(statuses(&project, &addresses, &["host:*"]).0, "200 403 403 403");
        assert_eq!(statuses(&project, &names[1..3], &["host:*.site.test", "host:inner.site.test"]).0, "200 403");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_granted_host_that_is_down_is_not_called_withheld() {
    for project in on_both_views(online) {
        let body = "sh('curl --silent unknown.test docs.test:81 >&2; false')";
        let (ran, _) = run_on_island(&project, body, &["host:unknown.test", "host:docs.test:81"]);
        let ran = ran.expect("failed").error("exit", "cannot look up `unknown.test`").error("exit", "docs.test:81");
        assert_lacks(message(&ran), "withheld");
    }
}

fn behind_a_proxy() -> Project {
    let url = "http://ann:pass%40word@inner.proxy.test:3128";
    online().with_env("http_proxy", url).with_env("HTTPS_PROXY", url).with_env("NO_PROXY", "localhost,.near.test")
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_the_users_proxy_is_chained_to_with_its_login_but_for_no_proxy() {
    for project in on_both_views(behind_a_proxy) {
        let body =
            "return out([[get far.test/a; get --proxytunnel far.test:443; get www.near.test/b; get unknown.far.test
            status other.test; status inner.far.test]])";
        let (ran, log) = run_on_island(&project, body, &["host:far.test", "host:*.far.test", "host:www.near.test"]);
        assert_eq!(ran.value(), "proxyproxysiteproxy403403");
        let expected = [
            "proxy GET http://far.test/a as ann:pass@word",
            "proxy CONNECT far.test:443 as ann:pass@word",
            "site www.near.test GET /b",
            "proxy GET http://unknown.far.test/ as ann:pass@word",
        ];
        assert_eq!(Vec::from_iter(log.lines().filter(|line| !line.starts_with("lookup"))), expected);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_proxy_that_cannot_be_used_is_not_passed_by_and_its_login_is_not_shown() {
    for url in ["http://ann:hunter22@proxy.test:81", "socks5://ann:hunter22@proxy.test:3128"] {
        for project in on_both_views(|| online().with_env("ALL_PROXY", url)) {
            let (ran, log) = run_on_island(&project, "return out('curl --silent far.test')", &["host:far.test"]);
            let said = ran.value().to_string();
            assert_has(&said, "swarm's proxy");
            assert_lacks(&said, "hunter22");
            assert_lacks(&log, "far.test");
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_no_job_sees_the_login_to_the_users_proxy() {
    let look = "env; get --verbose far.test 2>&1; get --verbose --proxytunnel far.test 2>&1";
    for project in on_both_views(|| with_bot(behind_a_proxy(), "hosts = {}", look)) {
        let body = format!("return out('{look}') .. swarm.agent('go').text");
        let seen = run_on_island(&project, &body, &["host:far.test"]).0.value().to_string();
        assert_eq!(seen.matches("NO_PROXY=localhost,127.0.0.1").count(), 2, "{seen}");
        // The last is the login in Base64.
        ["ann:", "pass%40word", "YW5uOnBhc3NAd29yZA"].iter().for_each(|login| assert_lacks(&seen, login));
    }
}

/// `reached` prints those of some hosts that answer, and "direct" if an address does without the proxy.
fn surveyed() -> Project {
    let survey = "for name in registry granted vendor pool model other; do
          get -o /dev/null $name.test && printf '%s ' $name
        done
        get -o /dev/null --noproxy '*' 11.0.0.1 && printf 'direct '; echo end";
    let project = online().with_program("reached", survey);
    write(&project.home.join(".npmrc"), "registry=http://registry.test/\n");
    project
}

const EVERYTHING: &str = "registry granted vendor pool model other direct end";

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_commands_and_checks_reach_what_their_kind_may() {
    for project in on_both_views(surveyed) {
        let body = "swarm.add_gate('g', { check = { 'reached' } })
            swarm.add_gate('open', { check = { 'reached' }, network = true })
            return out('reached') .. out('reached', { network = 'registries' }) .. swarm.gate('g').output
              .. out('reached', { network = true }) .. swarm.gate('open').output";
        let ran = run_on_island(&project, body, &["host:granted.test", "network"]).0.expect("verified");
        let expected = ["granted end", "registry granted end", "registry granted end", EVERYTHING, EVERYTHING];
        assert_eq!(Vec::from_iter(ran.report["value"].as_str().unwrap().lines()), expected);
        assert_eq!(
            run_on_island(&project, "return out('reached', { network = 'registries' })", &[]).0.value(),
            "registry end\n"
        );
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_an_agent_reaches_the_hosts_of_its_connector_and_its_pool() {
    let vendor = "hosts = { 'vendor.test' }";
    for (connector, pool, options, expected) in [
        ("hosts = {}", "", "", "registry granted end"),
        (vendor, "", "", "registry granted vendor end"),
        (vendor, "hosts = ['pool.test']", "", "registry granted vendor pool end"),
        ("hosts = {}", "base_url = 'http://model.test/v1'\nmodel = 'm'\ntier = 3", "", "registry granted model end"),
        ("", "", "", EVERYTHING),
        (vendor, "", "network = true", EVERYTHING),
    ] {
        for project in on_both_views(|| with_bot(surveyed(), connector, "reached")) {
            let project = project.with_config(&format!("[pools.bot]\n{pool}"));
            let body = format!("return swarm.agent('go', {{ {options} }}).text");
            let text = run_on_island(&project, &body, &["host:granted.test", "network"]).0.value();
            assert_eq!(text.as_str().unwrap().trim(), expected, "{connector} {pool} {options}");
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_network_all_opens_the_network_for_jobs_that_do_not_ask() {
    for project in on_both_views(|| with_bot(surveyed(), "hosts = {}", "reached")) {
        let body = "swarm.add_gate('g', { check = { 'reached' } })
            return out('reached') .. swarm.gate('g').output .. swarm.agent('go').text";
        let ran = run_on_island(&project, body, &["network:all"]).0.expect("verified");
        assert_eq!(Vec::from_iter(ran.report["value"].as_str().unwrap().lines()), [EVERYTHING; 3]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_job_keeps_nothing_of_what_the_one_before_it_reached() {
    for project in on_both_views(|| with_bot(surveyed(), "hosts = { 'vendor.test' }", "reached")) {
        let body = "swarm.agent('go')
            local seen = out('reached') .. out('reached', { network = 'registries' }) .. out('reached')
            sh('reached', { network = true })
            return seen .. out('reached')";
        assert_eq!(run_on_island(&project, body, &["network"]).0.value(), "end\nregistry end\nend\nend\n");
    }
}

#[test]
fn an_agent_gets_the_open_network_only_if_the_header_allows_it() {
    let project = with_bot(Project::new(), "hosts = {}", "echo done");
    run(&project, "swarm.agent('go', { network = true })").expect("refused").error("denied", "network = true");
    assert_eq!(calls(&project), 0);
}

#[test]
fn pools_says_whose_agents_have_the_open_network() {
    for (connector, is_open) in [("", true), ("hosts = {}", false), ("hosts = { 'vendor.test' }", false)] {
        let shown = with_bot(Project::new(), connector, "echo done").plain(&["pools"]).stdout;
        assert_has(&shown, "bot");
        assert_eq!(shown.contains("open network"), is_open, "{connector}: {shown}");
    }
}

/// `direct CALL ADDRESS PORT` waits for an answer, so a server has logged whatever reached it.
const DIRECT: &str = r#"
import socket, sys
call, to = sys.argv[1], (sys.argv[2], int(sys.argv[3]))
own = socket.socket(type=socket.SOCK_STREAM if call == "tcp" else socket.SOCK_DGRAM)
own.settimeout(60)
if call == "sendto":
    own.sendto(b"sendto", to)
elif call == "sendmsg":
    own.sendmsg([b"sendmsg"], [], 0, to)
else:
    own.connect(to)
    own.send(b"GET / HTTP/1.0\r\n\r\n")
own.recv(1)
"#;

fn with_direct() -> Project {
    online().with_program("direct", &format!("exec {PYTHON} -c '{DIRECT}' \"$@\""))
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_tcp_and_udp_that_pass_the_proxy_by_are_refused() {
    for project in on_both_views(with_direct) {
        let body = |options: &str| {
            format!(
                "return out([[for address in 11.0.0.1 10.0.0.1; do
                  for call in 'tcp 80' 'connect 9999' 'sendto 9999' 'sendmsg 9999'; do
                    set -- $call; direct $1 $address $2 2>&1 | grep -q unreachable && printf n || printf y
                  done
                done]], {{ {options} }})"
            )
        };
        let (ran, log) = run_on_island(&project, &body(""), &["host:11.0.0.1", "service:80"]);
        assert_eq!((ran.value(), &*log), (json!("nnnnnnnn"), ""));
        let body = "return kind('direct tcp 11.0.0.1 80; direct sendto 11.0.0.1 9999', { network = true })";
        let (ran, log) = run_on_island(&project, body, &["network"]);
        assert_eq!((ran.value(), &*log), (json!("ok"), "site None GET /\ndatagram sendto\n"));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_datagram_does_not_reach_the_persons_server_on_the_loopback() {
    for project in on_both_views(with_direct) {
        let (ran, log) = run_on_island(&project, "return kind('direct connect 127.0.0.1 9999')", &[]);
        assert_eq!((ran.value(), &*log), (json!("exit"), ""));
    }
}
