local test = require("swarm.test")

local YES = { value = { ok = true, summary = "Sound.", concerns = {} } }
local NO = { value = { ok = false, summary = "Unsound.", concerns = { "No source." } } }

local function agents(changes)
  local replies =
    { find = "It is in pkg/version.", notes = "All is new.", bump = { write = { ["pkg/version"] = "2\n" } } }
  return function(call)
    return changes[call.label] or replies[call.label] or YES
  end
end

local function release(changes)
  return test.run("release.yaml", { files = { ["pkg/version"] = "1\n" }, agent = agents(changes) })
end

local function by_label(run)
  local calls = {}
  for _, call in ipairs(run.calls) do
    calls[call.label] = call
  end
  return calls
end

test.case("jobs see what they depend on, and the arbiter sees all", function()
  local run = release {}
  local calls = by_label(run)
  test.equal(
    { run.status, run.files, run.value.find },
    { "verified", { ["pkg/version"] = "2\n" }, "It is in pkg/version." }
  )
  test.equal(
    { calls.bump.pool, calls.bump.cwd, calls.find.writable, calls.notes.tools },
    { "beta", "pkg", false, { deny = { "Bash" } } }
  )
  test.contains(calls.bump.prompt, 'Raise the version to 2.\nLeave "the rest" as it is.')
  test.contains(calls.bump.prompt, "It is in pkg/version.")
  assert(calls["bump: review"].pool ~= "beta" and calls["bump: criterion: Nothing else is touched."])
  for _, seen in ipairs { "It is in pkg/version.", "All is new.", "+2", "Three sentences.", "Be strict." } do
    test.contains(calls.judge.prompt, seen)
  end
end)

test.case("a write lands only after its checks and its review, and within cwd", function()
  for _, changes in ipairs {
    { bump = { write = { ["pkg/version"] = "3\n" } } },
    { bump = { write = { stray = "" } } },
    { ["bump: review"] = NO },
    { ["bump: criterion: Nothing else is touched."] = NO },
  } do
    local run = release(changes)
    test.equal({ run.status, run.files }, { "failed", { ["pkg/version"] = "1\n" } })
    test.contains(run.error.message, "job `judge` did not run, because `bump` failed")
  end
end)

test.case("a job that times out blocks only its dependents, and a resume reuses the rest", function()
  local run = release { find = { fail = "timeout" } }
  test.equal({ run.error.kind, #run.calls, run.elapsed }, { "timeout", 2, 600 })
  local again = test.resume(run, { retry_failed = true, agent = agents {} })
  test.equal({ again.status, by_label(again).notes }, { "verified", nil })
end)

test.case("a job whose check said no runs again only when asked", function()
  local run = release { bump = { write = { ["pkg/version"] = "3\n" } } }
  test.equal(#test.resume(run, { agent = agents {} }).calls, 0)
  test.equal(test.resume(run, { retry_failed = true }).status, "verified")
end)

test.case("the arbiter can fail the run", function()
  test.contains(release({ judge = NO }).error.message, "the arbiter said no: Unsound.\n- No source.")
end)

test.case("a fallback serves when the runtime cannot", function()
  local run = test.run("release.yaml", {
    files = { ["pkg/version"] = "1\n" },
    pools = { alpha = {}, beta = { tier = 2 }, gamma = {} },
    agent = agents {},
  })
  test.equal({ run.status, by_label(run).bump.pool }, { "verified", "gamma" })
end)

test.case("destructive and external jobs stop for approval", function()
  local agent = agents {
    purge = { write = { ["cache/old"] = false } },
    tag = { value = { summary = "One tag.", commands = { "git tag v2" } } },
  }
  local run = test.run("outward.yaml", { files = { ["cache/old"] = "" }, agent = agent })
  test.equal({ run.status, #run.calls }, { "paused", 0 })
  run = test.resume(run, { answers = { "yes" } })
  test.equal({ run.status, run.changed }, { "paused", {} })
  run = test.resume(run, { answers = { "yes", "no" } })
  test.equal({ run.error.kind, run.changed, run.externals }, { "rejected", { "cache/old" }, {} })
  run = test.resume(run, { retry_failed = true, answers = { "yes" } })
  test.equal({ run.status, run.externals }, { "finished", { { "sh", "-c", "git tag v2" } } })
  test.equal(by_label(run).arbiter.kind, "review")
end)
