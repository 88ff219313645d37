local test = require("swarm.test")

test.case("a vendor that crashes is dropped, and the judge's choice lands", function()
  local run = test.run("best-of.lua", {
    inputs = { task = "Sign it", check = "test -s src/a" },
    agent = function(call)
      if call.label == "judge" then
        return { value = { choice = "candidate 2", reason = "It is the neatest." } }
      end
      return call.pool == "alpha" and { fail = "crash" } or { text = "Signed.", write = { ["src/a"] = call.pool } }
    end,
  })
  test.equal({ run.status, run.value.winner, run.files["src/a"] }, { "verified", "gamma 3", "gamma" })
end)
