local test = require("swarm.test")

local function fix(write)
  return test.run("fix.lua", {
    inputs = { check = "grep right src/a", rounds = 1 },
    files = { ["src/a"] = "broken" },
    agent = { text = "It is fixed.", write = write },
  })
end

test.case("a fix that passes the check lands", function()
  local run = fix { ["src/a"] = "right" }
  test.equal({ run.status, run.files["src/a"] }, { "verified", "right" })
end)

test.case("a wrong fix does not", function()
  local run = fix { ["src/a"] = "wrong" }
  test.equal({ run.error.kind, run.files["src/a"] }, { "gate", "broken" })
end)
