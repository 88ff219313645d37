use super::{Sample, Server, commit, hire};

const IGNORED: (&str, &str) = (".gitignore", ".venv\n__pycache__\n.pytest_cache\n");
const TEST: (&str, &str) = ("tests/test_app.py", "import app\n\ndef test_answer():\n    assert app.ANSWER == 42\n");
const MANIFEST: &str = r#"[project]
name = "app"
version = "1"
description = "An answer"
requires-python = ">=3.10,<4"
dependencies = []

[dependency-groups]
dev = ["pytest"]

[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
"#;

/// Its test finds the package only through an editable install, which records the checkout's path.
const UV: Sample = Sample {
    tools: "python3 uv",
    files: &[IGNORED, TEST, ("pyproject.toml", MANIFEST), ("src/app/__init__.py", "ANSWER = 41\n")],
    source: "src/app/__init__.py",
    install: "uv sync",
    check: "uv run --locked pytest",
    require: "echo import six >> src/app/__init__.py",
    add: "uv add six",
    remove: "uv remove six",
};

#[test]
#[ignore = "needs uv and its registry"]
fn uv() {
    UV.agrees();
}

#[test]
#[ignore = "needs Python's venv and pip's registry"]
fn pip() {
    let sample = Sample {
        tools: "python3",
        files: &[IGNORED, TEST, ("requirements.txt", "pytest\n"), ("app.py", "ANSWER = 41\n")],
        source: "app.py",
        install: "test -d .venv || python3 -m venv .venv; .venv/bin/pip install -r requirements.txt",
        check: "python3 -m venv .venv; .venv/bin/pip install -r requirements.txt; .venv/bin/python -m pytest",
        require: "echo import six >> app.py",
        add: ".venv/bin/pip install six; echo six >> requirements.txt",
        remove: "sed -i /six/d requirements.txt",
    };
    sample.agrees();
}

const POETRY: Sample = Sample {
    tools: "python3 poetry",
    install: "poetry install",
    check: "poetry install; poetry run pytest",
    add: "poetry add six",
    remove: "poetry remove six",
    ..UV
};

#[test]
#[ignore = "needs Poetry and its registry"]
fn poetry() {
    POETRY.agrees();
}

#[test]
#[ignore = "needs Redis, uv and its registry"]
fn a_test_that_needs_redis() {
    let sample = Sample { tools: "python3 uv redis-server", ..UV };
    let project = sample.project();
    let redis = Server::start(&project, "redis-server --bind 127.0.0.1 --save '' --port");
    let test = "import app, redis\n\ndef test_answer():\n    store = redis.Redis(port=PORT, retry=None)\n    \
        store.set('answer', app.ANSWER)\n    assert store.get('answer') == b'42'\n";
    project.write(TEST.0, test.replace("PORT", &redis.port.to_string()));
    commit(&project, "uv add --dev redis");
    let grant = format!("service:{}", redis.port);

    hire(&project, "exit 1");
    let refused = project.swarm(&["script", "fix"]).expect("failed").error("denied", "no agent is asked");
    assert!(refused.stdout.contains(&format!("--allow {grant}")), "{}", refused.stdout);

    sample.agrees_in(&project, &["--allow", &grant]);
}
