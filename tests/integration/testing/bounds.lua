local test = require("swarm.test")

test.case("the user's pools are not there", function()
  test.equal(test.script([[swarm.agent("Go.", { pool = "real" })]]).error.kind, "no_route")
end)

test.case("the workspace is another", function()
  local run = test.script([[swarm.workflow({ allow = { write = "*" } }) swarm.fs.write("new.txt", "x")]])
  test.equal(run.files, { ["new.txt"] = "x" })
end)

test.case("an external is admitted as ever, and never run", function()
  local call = [[return swarm.exec({ "publish", "now" }, { external = true }).stdout]]
  test.equal(test.script(call).error.kind, "denied")
  local script = [[swarm.workflow({ allow = { external = { "publish" } } }) ]] .. call
  local function giving(outcome)
    return test.script(script, {
      external = function()
        return outcome
      end,
    })
  end
  test.equal(test.script(script).externals, { { "publish", "now" } })
  test.equal(giving({ stdout = "v2" }).value, "v2")
  test.equal(giving({ code = 3 }).error.kind, "exit")
  test.equal(giving({ rejected = true }).error.kind, "rejected")
end)

test.case("secrets are made up, and the network is the operator's to grant", function()
  local script = [[
    swarm.workflow({ allow = { secrets = { "TOKEN" } } })
    swarm.exec({ "sh", "-c", 'test "$TOKEN" = made-up-value' }, { secrets = { "TOKEN" } })
  ]]
  test.equal(test.script(script).status, "refused")
  test.equal(test.script(script, { secrets = { TOKEN = "made-up-value" } }).status, "finished")
  test.contains(test.script([[swarm.workflow({ allow = { network = true } })]]).error.message, "--allow network")
end)
