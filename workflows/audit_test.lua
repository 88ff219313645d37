local test = require("swarm.test")

local FINDING = { file = "src/a", line = 1, quote = "1 / 0", severity = "high", claim = "It divides by zero." }

local function audit(votes)
  return test.run("audit.lua", {
    inputs = { skeptics = 3 },
    files = { ["src/a"] = "x = 1 / 0\n" },
    agent = function(call)
      if call.number == 1 then
        return { value = { findings = { FINDING }, read = { "src/a" } } }
      end
      local verdict = votes[call.number - 1]
      return verdict and { value = { verdict = verdict, reason = "I traced it." } } or { fail = "crash" }
    end,
  })
end

test.case("two of three skeptics confirm a finding", function()
  test.equal(audit({ "confirmed", false, "confirmed" }).value.confirmed[1].claim, FINDING.claim)
end)

test.case("one does not, even if the others are silent", function()
  test.equal(audit({ "confirmed", false, false }).error.kind, "incomplete")
end)
