-- Run it with `swarm script hello --input name=Ada`, and test it with `swarm test`.

local inputs = swarm.inputs {
  name = { type = "string", default = "world", description = "Whom to greet" },
}

swarm.workflow {
  name = "hello",
  description = "Greets someone, and counts the project's files",
}

local files = swarm.fs.list("**")
return ("Hello, %s. Files here: %d."):format(inputs.name, #files)
