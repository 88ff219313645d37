local test = require("swarm.test")

local NONE = test.json.array()
local YES = { value = { ok = true, summary = "Sound.", concerns = NONE } }

local function migrated(files)
  return { value = { outcome = "migrated", note = "" }, write = files }
end

test.case("a blank check is never taken for one that passed", function()
  test.equal(test.run("fix", { inputs = { check = "" } }).status, "refused")
  test.equal(test.run("fix", { inputs = { check = "false", write = " " } }).status, "refused")
  test.equal(test.run("feature", { inputs = { objective = "More", write = "" } }).status, "refused")
  test.contains(test.script("require('std.repair').command(' ')").error.message, "blank line")
  local inputs = { task = "Renew", files = "*", check = "true", verify = " " }
  local run = test.run("migrate", { inputs = inputs, files = { a = "old" }, agent = migrated { a = "new" } })
  test.equal(run.status, "finished")
end)

test.case("to `migrate`, a file's name is neither a glob nor an option", function()
  local inputs, files = { task = "Renew", files = "**", check = 'grep -q new "$FILE"' }, {}
  for _, name in ipairs { "!a", "a{", "a}", "a\\b", "-v", "a*", "a?", "[id]/a b", "a]" } do
    files[name] = "old"
  end
  local function agent(call)
    return migrated { [call.label] = "new" }
  end
  test.equal(#test.run("migrate", { inputs = inputs, files = files, agent = agent }).value.migrated, 9)

  inputs.containing = "old"
  for name, neighbour in pairs { ["a*"] = "ab", ["[id]/a"] = "i/a", ["{a,b}"] = "b" } do
    files, agent = { [name] = "old", [neighbour] = "mine" }, migrated { [name] = "new", [neighbour] = "taken" }
    test.equal(test.run("migrate", { inputs = inputs, files = files, agent = agent }).files, files)
  end
end)

test.case("a list with a nil in it is refused, not cut short", function()
  for call, words in pairs {
    ["prompt').list { nil, 'b' }"] = "nil at 1",
    ["prompt').list { 'a', nil, 'c' }"] = "nil at 2",
    ["prompt').list { 'a', b = 'b' }"] = "the key `b`",
    ["graph').run { { id = 'a', run = print }, nil, { id = 'c', run = print } }"] = "nil at 2",
    ["graph').check { { id = 'a' }, { id = 'b', needs = { 'a', nil, 'b' } } }"] = "nil at 2",
    ["pipeline').run({ 1 }, { print, nil, print })"] = "nil at 2",
    ["plan').run { goal = 'g', checks = { 'a', nil, 'c' } }"] = "nil at 2",
    ["jobs').run { { id = 'a', prompt = 'p', expected = 'e' }, nil, {} }"] = "nil at 2",
  } do
    test.contains(test.script("require('std." .. call).error.message, words, call)
  end
end)

test.case("a failure of the library is at the script's line, and one of the script's at its own", function()
  for source, line in pairs {
    ["\nrequire('std.best').of { criteria = 'c', attempts = { a = function() end } }"] = 2,
    ["\nrequire('std.findings').conclude({}, { { what = 'a', why = 'b' } })"] = 2,
    ["\nrequire('std.prompt').fill('{{a}}')"] = 2,
    ["\nrequire('std.retry').run(function() error('no', 0) end)"] = 2,
    ["require('std.retry').run(function()\n\nerror('no') end)"] = 3,
    ["require('std.repair').verdict(function()\n\nerror { kind = 'mine', message = 'no' } end)"] = 3,
    ["require('std.pipeline').run({ 1 }, { function()\n\nerror { kind = 'mine', message = 'no' } end })"] = 3,
  } do
    local failure = test.script(source).error or {}
    test.equal({ failure.file, failure.line }, { "(script)", line }, source)
  end
end)

test.case("a text can be clipped to any number", function()
  local source = [[local clip, text = require("std.prompt").clip, ("x"):rep(999)
    return { #clip(text, 1000 / 3), #clip(text, math.huge), #clip(text, -1) }]]
  test.equal(test.script(source).value, { 333, 999, 0 })
end)

test.case("an audit survives a finder's `./` and a line number beyond any integer", function()
  local finding = '{"file":"src/a","line":1e30,"quote":"y","severity":"low","claim":"It is odd."}'
  local agent = ('{"findings":[%s],"read":["./src/a"]}'):format(finding)
  local run = test.run("audit", { files = { ["src/a"] = "x" }, agent = agent })
  test.equal({ run.status, #run.value.unverified }, { "finished", 1 })
end)

test.case("a second opinion keeps to its pool, and is independent only of all who wrote", function()
  local source = [[local ask, first = require("std.vendors").second_opinion, swarm.agent("First", { pool = "alpha" })
    local moved = { pool = "gamma", family = "gamma", coauthors = { { pool = "alpha", family = "alpha" } } }
    local function apart(author, options) return (select(2, ask({ author }, "Second", options))) end
    return { apart(first), apart(first, { pool = "alpha" }), apart(moved, { pool = "alpha" }),
      apart(first, { pool = "beta", try = true, label = "fails" }) }]]
  local function agent(call)
    return call.label == "fails" and { fail = "crash" } or "So I think."
  end
  test.equal(test.script(source, { agent = agent }).value, { true, false, false, false })
end)

test.case("an arbiter judges every job even if it lists none, and no check is passed over", function()
  local source = [[require("std.jobs").run {
    { id = "judge", prompt = "Judge.", expected = "A verdict.", arbiter = true },
    { id = "work", prompt = "Work.", expected = "An answer.", checks = { %s } } }]]
  test.contains(test.script(source:format(""), { agent = { "It is 42.", YES } }).calls[2].prompt, "It is 42.")
  local run = test.script(source:format("{ gate = 'tests', review = 'It is right.' }"))
  test.contains(run.error.message, "has no option `review`")
end)

test.case("a long pilot costs the other items nothing", function()
  local source = [[local items = {} for n = 1, 6000 do items[n] = n end
    return #require("std.fanout").map(items, function() end, { pilot = 3000, max_failures = 0 })]]
  test.equal(test.script(source).value, 6000)
end)
