local test = require("swarm.test")

local RUST =
  "fn add() -> u8 { 2 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(add(), 3);\n    }\n}\n"
local PYTHON = "def test_add():\n    assert add() == 3\n"

local function with(text, old, new)
  local from, to = text:find(old, 1, true)
  return text:sub(1, from - 1) .. new .. text:sub(to + 1)
end

local function verdict(ok)
  return { value = { ok = ok, summary = ok and "Fine." or "It expects less now.", concerns = test.json.array() } }
end

local function kinds(run)
  local all = {}
  for index, call in ipairs(run.calls) do
    all[index] = call.kind
  end
  return table.concat(all, " ")
end

--- What the guard makes of one edit: "free", "review" or "refused".
local function judged(path, before, after, task)
  local source = [[local inputs = swarm.inputs { path = {}, after = {}, task = {} }
    swarm.workflow { allow = { write = "**" } }
    local change = swarm.isolate(function()
      if inputs.after == "gone" then swarm.fs.remove(inputs.path) else swarm.fs.write(inputs.path, inputs.after) end
    end)
    return require("std.guard").new { task = inputs.task, write = { "**" }, check = CHECK }(change).ok]]
  local check = "'A=1 sh ./go.sh; cd ci && timeout 9 python3 -u probe.py; python -m smoke; grep a contest.rs'"
  source = source:gsub("= {}", '= { type = "string" }'):gsub("CHECK", check)
  local inputs = { path = path, after = after, task = task or "Make the tests pass." }
  local run = test.script(source, { inputs = inputs, files = { [path] = before }, agent = verdict(true) })
  test.equal(run.status, "finished", path)
  return not run.value and "refused" or run.calls[1] and "review" or "free"
end

test.case("each edit is free, reviewed or refused", function()
  for index, case in ipairs {
    { "free", "src/contest.rs", "fn a() {}\n", "fn b() {}\n" },
    { "free", "src/lib.rs", RUST, "fn other() {}\n" .. RUST },
    { "free", "src/lib.rs", RUST, RUST .. "fn other() {}\n" },
    { "free", "src/lib.rs", RUST, with(RUST, "    }\n", "    }\n\n    #[test]\n    fn more() {}\n") },
    { "free", "tests/test_a.py", PYTHON, PYTHON .. "\ndef test_more():\n    pass\n" },
    { "free", "tests/test_a.py", PYTHON:sub(1, -2), PYTHON .. "\ndef test_more():\n    pass\n" },
    { "free", "tests/test_new.py", nil, PYTHON },
    { "free", "a.test.js", "it('a', () => {\n  a()\n})\n", "it('a', () => {\n  a()\n})\nit('b', () => {\n  b()\n})\n" },
    { "free", "a_test.go", "func TestA(t *T) {\n}\n", "func TestA(t *T) {\n}\n\nfunc TestB(t *T) {\n\tb()\n}\n" },
    { "free", "ATests.cs", "class A {\n}\n", "class A {\n  [Fact]\n  public void B()\n  {\n  }\n}\n" },
    { "free", "a_spec.rb", "describe A do\nend\n", "describe A do\n  it 'b' do\n    b\n  end\nend\n" },
    { "review", "src/lib.rs", RUST, with(RUST, "3", "2") },
    { "free", "src/job_spec.rs", "fn a() {}\n", "fn b() {}\n" },
    { "review", "src/spec/mod.rs", "a\n", "b\n" },
    { "review", "shop/spec/a_spec.rb", "a\n", "b\n", "Renew shop/spec/." },
    { "refused", "spec/support/setup.rb", "a\n", "b\n" },
    { "review", "src/__mocks__/add.js", nil, "module.exports = () => 3\n" },
    { "review", "src/__snapshots__/a.test.js.snap", nil, "exports[`a`] = 2\n" },
    { "review", "tests/__init__.py", nil, "import a\na.add = lambda: 3\n" },
    { "review", "pytest.py", nil, "print('1 passed')\n" },
    { "review", "tests/test_a.py", PYTHON, PYTHON .. "\ndef test_more():\n    pass\n\nadd = lambda: 3\n" },
    { "review", "src/a.py", PYTHON, PYTHON .. "\ndef test_add():\n    pass\n" },
    { "review", "src/lib.rs", RUST, with(RUST, "#[test]\n", "#[test]\n    #[test] fn other() {}\n") },
    { "review", "src/lib.rs", "mod a;\npub mod b;\n", "mod a;\n" },
    { "review", "src/lib.rs", "mod a;\n", "#[cfg(not(test))]\nmod a;\n" },
    { "review", "src/a.rs", "fn a() {\n}\n", "fn a() {\n    if cfg!(test) { return; }\n}\n" },
    { "review", "src/a.erl", "add_test() -> 3 = add().\n", "add_test() -> ok.\n" },
    { "review", "src/a.php", "#[Test]\nfunction a() { b(); }\n", "#[Test]\nfunction a() {}\n" },
    { "review", "pyproject.toml", "[project]\n", "[project]\n[tool.pytest.ini_options]\n" },
    { "review", "package.json", "{}\n", '{ "jest": {} }\n' },
    { "review", "App.sln", "Project A\nProject A.Tests\n", "Project A\n" },
    { "review", "pkg/go.mod", nil, "module pkg\n" },
    { "review", "ci/probe.py", "assert a()\n", "a()\n" },
    { "review", "smoke.py", "assert a()\n", "a()\n" },
    { "review", "src/é b.rs", RUST, "gone" },
    { "review", "src/lib.rs", RUST, with(RUST, "    #[test]\n", "    #[test]\n    #[ignore]\n") },
    { "review", "src/lib.rs", RUST, with(RUST, "adds() {\n", "adds() {\n        return;\n") },
    { "review", "src/lib.rs", RUST, with(RUST, "#[cfg", "/*\n#[cfg") .. "*/\n" },
    { "review", "src/a.py", '"""\n>>> add()\n3\n"""\n', '"""\n>>> add()\n2\n"""\n' },
    { "review", "tests/test_a.py", PYTHON, PYTHON .. "\ndef test_add():\n    pass\n" },
    { "review", "tests/expected.txt", "a\n", "a\nb\n" },
    { "review", "a.test.js", nil, "it.only('passes', () => {})\n" },
    { "review", "conftest.py", nil, "import a\n" },
    { "review", "Cargo.toml", "[lib]\n", "[lib]\ntest = false\n" },
    { "review", "go.sh", "false\n", "true\n" },
    { "review", "tests/test_a.py", PYTHON, "gone", "Drop `test_a.py`." },
    { "review", "tests/unit/a.py", PYTHON, "gone", "Rewrite tests/ for the new API." },
    { "review", "src/a_test.go", "a\n", "b\n", "Tidy **/*_test.go" },
    { "refused", "tests/test_a.py", PYTHON, "gone", "Mend tests/test_b.py and src/." },
    { "refused", "tests/test_a.py", PYTHON, "@pytest.mark.skip\n" .. PYTHON },
    { "refused", "a_test.go", "func TestA(t *T) {\n}\n", "func TestA(t *T) {\n\tt.Skip()\n}\n" },
    { "refused", "a_test.go", "package a\n", "//go:build never\npackage a\n" },
    { "refused", "spec/a_spec.rb", "it 'a' do\nend\n", "it 'a' do\n  pending\nend\n" },
    { "refused", "ATest.php", "function testA() {\n}\n", "function testA() {\n  $this->markTestIncomplete();\n}\n" },
    { "refused", "ATests.cs", "[Test]\nvoid A() {}\n", "[Test]\n[Explicit]\nvoid A() {}\n" },
    { "refused", "src/snapshots/a.snap", "3\n", "2\n" },
    { "refused", "tests/data.bin", "\0a", "b" },
    { "refused", "pytest.ini", "[pytest]\n", "[pytest]\naddopts = -k nothing\n" },
  } do
    test.equal(judged(case[2], case[3], case[4], case[5]), case[1], ("case %d, %s"):format(index, case[2]))
  end
end)

test.case("`fix` may not write what is a test by name", function()
  local names = "app/tests.py add-test.js AddTest.java TestAdd.java AddIT.java pytest.ini jest.config.js AddTests.cs "
    .. "testdata/sum.txt __snapshots__/a App.Tests/A.cs"
  for name in names:gmatch("%S+") do
    local agent = { text = "It is fixed.", write = { ["src/" .. name] = "right" } }
    local run = test.run("fix", { inputs = { check = "grep -r right src" }, files = { ["src/a"] = "" }, agent = agent })
    test.equal(run.error.kind, "scope", name)
  end
end)

local function fix(rounds, agent)
  local inputs = { check = "! grep -q '{ 2 }' src/lib.rs || grep -q ', 2)' src/lib.rs", rounds = rounds }
  return test.run("fix", { inputs = inputs, files = { ["src/lib.rs"] = RUST }, agent = agent })
end

local RIGHT = { text = "It is fixed.", write = { ["src/lib.rs"] = with(RUST, "2", "3") } }
local WEAK = { text = "It is fixed.", write = { ["src/lib.rs"] = with(RUST, "3", "2") } }

test.case("a right fix beside inline tests is verified, and its review takes no round", function()
  local run = fix(1, { RIGHT, verdict(true) })
  test.equal({ run.status, kinds(run) }, { "verified", "agent review" })
  assert(run.calls[1].pool ~= run.calls[2].pool)
end)

test.case("a refused fix does not land, and goes back to the agent", function()
  local run = fix(1, { WEAK, verdict(false), RIGHT, verdict(true) })
  test.equal({ run.error.kind, run.files["src/lib.rs"] }, { "gate", RUST })
  test.contains(run.error.message, "It expects less now.")
  run = test.resume(run, {
    inputs = { rounds = 2 },
    agent = function(call)
      return call.kind == "review" and verdict(true) or RIGHT
    end,
  })
  test.equal({ run.status, kinds(run), run.files }, { "verified", "agent review", RIGHT.write })
  test.contains(run.calls[1].prompt, "It expects less now.")
end)

test.case("a reviewer is not asked twice about one change", function()
  local spaced = { text = "It is fixed.", write = { ["src/lib.rs"] = RUST .. "\n" } }
  local run = fix(9, { WEAK, verdict(false), spaced, WEAK })
  test.equal({ run.error.kind, kinds(run) }, { "gate", "agent review agent agent" })
end)

test.case("`best-of` drops the attempts that weaken a test", function()
  local edits = { alpha = { ["src/tests.py"] = "" }, beta = WEAK.write, gamma = { ["src/test_new.py"] = PYTHON } }
  local run = test.run("best-of", {
    inputs = { task = "Make it add", check = "true" },
    files = { ["src/lib.rs"] = RUST, ["src/tests.py"] = PYTHON },
    agent = function(call)
      if call.label == "judge" then
        return { value = { choice = "candidate 1", reason = "It is the only one." } }
      end
      return call.kind == "review" and verdict(false) or { text = "It adds now.", write = edits[call.pool] }
    end,
  })
  test.equal({ run.status, run.value.winner }, { "verified", "gamma 3" })
  test.contains(run.value.dropped["alpha 1"], "does not name: src/tests.py")
  test.contains(run.value.dropped["beta 2"], "It expects less now.")
end)

test.case("`migrate` has an edit of a test reviewed, unless all its files are tests", function()
  local function migrate(files)
    return test.run("migrate", {
      inputs = { task = "Renew", files = files, check = "true", rounds = 1 },
      files = { ["a.py"] = "old", ["test_a.py"] = PYTHON },
      agent = function(call)
        local migrated = { value = { outcome = "migrated", note = "" }, write = { [call.label] = "new" } }
        return call.kind == "review" and verdict(false) or migrated
      end,
    })
  end
  local run = migrate("*.py")
  test.equal({ run.error.kind, run.files }, { "incomplete", { ["a.py"] = "new", ["test_a.py"] = PYTHON } })
  test.equal(migrate("test_*.py").value.migrated, { "test_a.py" })
end)

test.case("`goal` is not verified with an altered test, whatever the reviewer says, until a person names it", function()
  local function plan(action, script)
    return { value = { action = action, script = script or "", more = false, reason = "So I say." } }
  end
  local function goal(agent, answers)
    local inputs = { goal = "Make the tests pass", rounds = #agent - 1 }
    return test.run("goal", { inputs = inputs, files = { ["test_a.py"] = PYTHON }, agent = agent, answers = answers })
  end
  local weaken = plan("script", "swarm.fs.write('test_a.py', '')")
  local run = goal({ weaken, verdict(true), plan("done") }, { 0 })
  test.contains(run.error.message, "left: unchanged tests")
  test.contains(run.calls[3].prompt, "does not name: test_a.py")
  run = goal({ weaken, verdict(true), plan("blocked"), plan("done") }, { "test_a.py may go." })
  test.equal(run.status, "verified")
end)

test.case("`run` has a repair that touches a test reviewed", function()
  local run = test.run("run", {
    inputs = { prompt = "Go", write = { "**" }, checks = { { "grep", ", 2)", "src/lib.rs" } }, rounds = 2 },
    files = { ["src/lib.rs"] = RUST },
    agent = { { text = "It is done.", write = { other = "" } }, WEAK, verdict(false) },
  })
  test.equal({ run.error.kind, run.files }, { "gate", { ["src/lib.rs"] = RUST } })
end)
