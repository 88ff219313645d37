local test = require("swarm.test")

test.case("it greets by name and counts the files", function()
  local run = test.run("hello.lua", {
    inputs = { name = "Ada" },
    files = { ["a.txt"] = "a\n", ["docs/b.txt"] = "b\n" },
  })
  test.equal(run.status, "finished")
  test.equal(run.value, "Hello, Ada. Files here: 2.")
end)
