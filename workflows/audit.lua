-- Finders read the files, and skeptics from another vendor test what they find.
--   swarm script audit --input files='src/**/*.rs' --input focus='lost updates and races'

local findings = require("std.findings")
local prompt = require("std.prompt")
local retry = require("std.retry")
local schema = require("std.schema")
local words = require("std.options").words

local inputs = swarm.inputs {
  files = { type = "string", pattern = "\\S", default = "src/**", description = "Globs, split at spaces" },
  focus = { type = "string", default = "wrong results, lost data and security holes", description = "What to look for" },
  batch = { type = "integer", minimum = 1, default = 12, description = "The most files for one finder" },
  skeptics = { type = "integer", minimum = 1, default = 1, description = "For each finding; more than half must agree" },
}

swarm.workflow {
  name = "audit",
  description = "Find faults, and have skeptics confirm or refute each",
  limits = { agents = 200 },
}

local PROMPT = [[
You are auditing part of this project for: {{focus}}
Read each of these files in full, and whatever else you need to understand them. Change nothing.
{{files}}

Report only faults that you can trace in the code; an empty list is a fine answer.
In `read`, give the paths from the list that you examined, including those that turned out to hold no code.]]

local ANSWER = schema.object { findings = findings.schema, read = schema.array(schema.string()) }

local files = swarm.fs.list(words(inputs.files))
if #files == 0 then
  error { kind = "invalid", message = ("no file matches `%s`; name others with `--input files=`"):format(inputs.files) }
end
local batches = {}
for first = 1, #files, inputs.batch do
  batches[#batches + 1] = { table.unpack(files, first, math.min(first + inputs.batch - 1, #files)) }
end

swarm.phase(("Audit %d file%s"):format(#files, #files > 1 and "s" or ""))
local results = swarm.map(batches, function(unread)
  local found = {}
  repeat
    local finder = swarm.agent(prompt.fill(PROMPT, { focus = inputs.focus, files = prompt.list(unread) }), {
      role = "audit",
      schema = ANSWER,
      try = true,
      label = "find in " .. unread[1] .. (unread[2] and (" and %d more"):format(#unread - 1) or ""),
    })
    if not finder.ok then
      return { found = found, unread = unread, why = finder.error.message }
    end
    local verified, read, rest = findings.verify(finder.value.findings, finder, inputs.skeptics), {}, {}
    table.move(verified, 1, #verified, #found + 1, found)
    for _, file in ipairs(finder.value.read) do
      read[file:gsub("^%./", "")] = true
    end
    for _, file in ipairs(unread) do
      rest[#rest + 1] = not read[file] and file or nil
    end
    unread = rest
  until #unread == 0 or not retry.requested("the finder did not read " .. unread[1])
  return { found = found, unread = unread, why = "the finder did not read it" }
end)

local all, uncovered = {}, {}
for _, result in ipairs(results) do
  table.move(result.found, 1, #result.found, #all + 1, all)
  for _, file in ipairs(result.unread) do
    uncovered[#uncovered + 1] = { what = file, why = result.why }
  end
end
return findings.conclude(all, uncovered)
