//! Each job's own loopback, and the services of this machine that it is granted.

use std::os::unix::net::UnixListener;

use super::*;

/// `serve ADDRESS PORT WORD` listens, and then answers with that word from the background.
const SERVER: &str = r#"
import os, socket, sys
address, port, word = sys.argv[1:]
server = socket.create_server((address, int(port)))
if os.fork() == 0:
    os.close(1), os.close(2)
    while True:
        client = server.accept()[0]
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + word.encode())
        client.close()
"#;

fn project() -> Project {
    online().with_program("serve", &format!("exec {PYTHON} -c '{SERVER}' \"$@\""))
}

/// Three jobs have their servers up before any asks for a page, and a fourth has none.
fn rivals(port: u16) -> Value {
    let names = ["a", "b", "c", "d"];
    let project = names.iter().fold(project(), |project, name| with_pipe(project, name));
    let body = format!(
        "local serve = {{ a = 'serve 127.0.0.1 {port} a', b = 'serve 0.0.0.0 {port} b',
          c = 'serve 127.0.0.1 {port} c' }}
        local jobs = {{}}
        for index, name in ipairs {{ 'a', 'b', 'c', 'd' }} do
          jobs[index] = function()
            return out((serve[name] or 'true') .. '; ' .. name .. '; get http://localhost:{port} || printf refused')
          end
        end
        return swarm.parallel(jobs)"
    );
    let started = project.start(&["script", &project.save(&lua("limits = { concurrency = 4 }", &body))]);
    let mut holds = names.map(|name| held_at(&project, name));
    holds.iter_mut().rev().for_each(|hold| hold.write_all(b"\n").unwrap());
    started.wait().value()
}

#[test]
fn parallel_jobs_all_use_one_port_and_none_is_answered_by_a_rival() {
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    assert_eq!(rivals(free), json!(["a", "b", "c", "refused"]));
}

#[test]
fn jobs_use_the_port_of_the_persons_server_and_none_is_answered_by_it() {
    assert_eq!(rivals(persons_server()), json!(["a", "b", "c", "refused"]));
}

#[test]
fn a_gate_and_an_agent_have_their_own_loopback_too() {
    let port = persons_server();
    let line = format!("get localhost:{port} && exit 1; serve 127.0.0.1 {port} own; get localhost:{port} | grep own");
    let project = with_bot(project(), "hosts = {}", &line);
    let ran = project.script(&lua(&gated(WRITE_ALL, &line), "return swarm.agent('go').text")).expect("verified");
    assert_eq!(ran.report["value"].as_str().map(str::trim), Some("own"));
}

#[test]
fn a_job_reaches_its_server_on_a_port_that_the_kernel_chose() {
    let code = "import socket; s = socket.create_server(('127.0.0.1', 0)); \
                c = socket.create_connection(s.getsockname()); c.send(b'own'); print(s.accept()[0].recv(3).decode())";
    assert_eq!(value(&project(), &format!("return swarm.exec({{ '{PYTHON}', '-c', [[{code}]] }}).stdout")), "own\n");
}

#[test]
fn a_job_exchanges_datagrams_with_a_server_of_its_own() {
    let code = "import socket; s, c = (socket.socket(type=socket.SOCK_DGRAM) for _ in 'sc'); s.bind(('127.0.0.1', 0)); \
                c.sendto(b'own', s.getsockname()); s.sendto(*s.recvfrom(3)); print(c.recv(3).decode())";
    assert_eq!(value(&project(), &format!("return swarm.exec({{ '{PYTHON}', '-c', [[{code}]] }}).stdout")), "own\n");
}

#[test]
fn a_job_starts_its_server_again_on_a_port_that_the_person_has() {
    let code = format!(
        "import socket\nfor word in b'one', b'two':\n \
         with socket.create_server(('127.0.0.1', {0})) as s, socket.create_connection(('localhost', {0})) as c:\n  \
         c.send(word); print(s.accept()[0].recv(3).decode())",
        persons_server()
    );
    assert_eq!(
        value(&project(), &format!("return swarm.exec({{ '{PYTHON}', '-c', [[{code}]] }}).stdout")),
        "one\ntwo\n"
    );
}

#[test]
fn a_jobs_second_server_on_one_port_is_refused_as_it_is_by_hand() {
    let port = persons_server();
    let body =
        format!("return out('serve 127.0.0.1 {port} a; serve 127.0.0.1 {port} b 2>&1 | grep -c \"already in use\"')");
    assert_eq!(value(&project(), &body), "1\n");
}

#[test]
fn a_port_is_reached_only_with_its_own_grant() {
    let (project, port, other) = (project(), persons_server(), persons_server());
    let body = format!(
        "return {{ out('get localhost:{port} || printf refused'), out('get 127.0.0.1:{port} || printf refused'),
          out('get localhost:{other} || printf refused') }}"
    );
    assert_eq!(value(&project, &body), json!(["refused", "refused", "refused"]));
    for grant in [format!("service:{port}"), format!("host:localhost:{port}")] {
        assert_eq!(run_granted(&project, &body, &[&grant]).value(), json!(["person", "person", "refused"]), "{grant}");
    }
}

#[test]
fn a_granted_service_is_for_gates_and_agents_too_and_may_stand_in_the_config() {
    let port = persons_server();
    let project = with_bot(project(), "hosts = {}", &format!("get localhost:{port}"));
    let project = project.with_config(&format!("allow = ['service:{port}']"));
    let script = lua(&gated(WRITE_ALL, &format!("get localhost:{port}")), "return swarm.agent('go').text");
    assert_eq!(project.script(&script).expect("verified").report["value"], "person");
}

#[test]
fn a_socket_is_reached_only_with_its_own_grant() {
    let project = project();
    project.sh("mkdir ../run; ln -s run ../link");
    for path in [project.home.join("db.sock"), project.outside("run/db.sock"), project.outside("link/linked.sock")] {
        let paths = [path.clone(), path.with_extension("other")];
        for server in paths.iter().map(|path| UnixListener::bind(path).unwrap()) {
            serve(move || server.accept().unwrap().0);
        }
        let [own, other] = paths.map(|it| format!("'get --unix-socket {} localhost'", it.display()));
        let body = format!("return {{ sh({own}, {{ try = true }}).stdout, kind({other}) }}");
        let grant = format!("service:{}", path.display());
        assert_eq!(run_granted(&project, &body, &[&grant]).value(), json!(["person", "exit"]), "{grant}");
        run(&project, &format!("sh({own})")).expect("failed").error("exit", &format!("--allow {grant}"));
    }
}

#[test]
fn a_job_reaches_a_socket_of_its_own() {
    let code = "import os, socket, sys\nfor path in 'own.sock', os.environ['TMPDIR'] + '/s':\n \
                s = socket.socket(socket.AF_UNIX); s.bind(path); s.listen()\n \
                socket.socket(socket.AF_UNIX).connect(path); os.remove(path); print('reached')";
    let body = format!("return swarm.exec({{ '{PYTHON}', '-c', [[{code}]] }}, all).stdout");
    assert_eq!(value(&project(), &body), "reached\nreached\n");
}

#[test]
fn a_grant_that_is_misspelled_is_refused_with_its_right_form() {
    let project = Project::new();
    for (grant, words) in [
        ("service:0", "give a port"),
        ("service:70000", "give a port"),
        ("service:db.sock", "absolute path"),
        ("host:", "is not a host"),
        ("host:https://docs.test/page", "is not a host"),
        ("host:docs.test:port", "is not a host"),
        ("env:A=b", "`env:NAME`"),
        ("credentials:nmp", "npm"),
    ] {
        let ran = run_granted(&project, "", &[grant]);
        assert_eq!(ran.code, Some(2), "{grant}");
        assert_has(&(ran.stdout + &ran.stderr), words);
    }
}
