local test = require("swarm.test")

--- An agent that gets every file right but `bad`.
local function migrator(bad)
  return function(call)
    local text = call.label == bad and "wrong" or "new"
    return { value = { outcome = "migrated", note = "" }, write = { [call.label] = text } }
  end
end

test.case("a file whose check fails is left, and a retry mends it", function()
  local run = test.run("migrate.lua", {
    inputs = { task = "Make it new", files = "*.txt", check = 'grep new "$FILE"' },
    files = { ["a.txt"] = "old", ["b.txt"] = "old" },
    agent = migrator("b.txt"),
  })
  test.equal(run.files, { ["a.txt"] = "new", ["b.txt"] = "old" })
  test.contains(run.error.message, "1 of 2 files are left:\n- b.txt")

  run = test.resume(run, { retry_failed = true, agent = migrator() })
  test.equal({ run.status, run.files["b.txt"] }, { "finished", "new" })
end)
