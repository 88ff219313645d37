-- What each agent of the `feature` workflow is told, within a fixed size, and what it reports back.

local prompt = require("std.prompt")
local schema = require("std.schema")

local brief = {}

-- With the schema and the tags that the host adds, a brief stays within 64 KB.
local ROOM = 56000

local TEXTS = schema.array(schema.string())

brief.REPORT = schema.object {
  summary = schema.string(),
  complete = schema.boolean("False if any part of the task is left"),
  findings = TEXTS,
  blockers = schema.array(schema.string(), "What makes it wrong or impossible to go on until a person decides"),
  questions = schema.array(schema.string(), "What is still open, but need not hold the work up"),
}

---@class std.feature.Report
---@field summary string
---@field complete boolean
---@field findings string[]
---@field blockers string[]
---@field questions string[]

--- Shortens only the longest texts, so that one of them cannot crowd the others out.
---@generic K
---@param texts table<K, string>
---@param bytes integer For all of them together.
---@return table<K, string>
function brief.fit(texts, bytes)
  local keys, fitted = {}, {}
  for key in pairs(texts) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return #texts[a] < #texts[b]
  end)
  for index, key in ipairs(keys) do
    fitted[key] = prompt.clip(texts[key], bytes // (#keys - index + 1))
    bytes = bytes - #fitted[key]
  end
  return fitted
end

---@class std.feature.Task
---@field label string
---@field task string Never shortened.
---@field obligations? string[] What is still owed.
---@field whole? string The specification, which is never shortened.
---@field material? table<string, string> Shortened as needed.

--- The prompt, and the named texts that go with it.
---@param aim std.feature.Aim
---@param task std.feature.Task
---@return string, table<string, string>
function brief.compose(aim, task)
  local refs = {}
  for name, ref in pairs(aim.refs) do
    refs[#refs + 1] = name .. " " .. ref
  end
  local obligations = brief.fit(task.obligations or {}, 8000)
  local text = table.concat({
    "Task: " .. task.label,
    "Plan: " .. (aim.plan or "none yet"),
    "Refs, which name the versions that this task builds on:\n" .. prompt.list(refs),
    task.task,
    "Open obligations:\n" .. (#obligations > 0 and prompt.list(obligations) or "none"),
    "Do this task only. Do not commit, push or publish anything.",
  }, "\n\n")
  local parts = { objective = aim.objective }
  parts["the user's guidance, newest last"] = aim.guidance[1] and prompt.list(aim.guidance)
  for name, material in pairs(task.material or {}) do
    parts[name] = material
  end
  local context = brief.fit(parts, ROOM - #text - #(task.whole or ""))
  if #context.objective < #aim.objective then
    swarm.log(("the objective is shortened for `%s`; a long one is better kept in a file"):format(task.label))
  end
  return text, context
end

--- Asks an agent. Unless `options` has a schema, the answer is a `std.feature.Report`.
---@param aim std.feature.Aim
---@param task std.feature.Task
---@param options swarm.AgentOptions
---@return swarm.AgentResult
function brief.send(aim, task, options)
  local text, context = brief.compose(aim, task)
  context.specification, aim.unheard = task.whole, false
  options.context, options.label, options.timeout = context, task.label, aim.timeout
  options.schema = options.schema or brief.REPORT
  return swarm.agent(text, options)
end

--- Adds a report's open questions to the objective's, each once.
---@param aim std.feature.Aim
---@param questions string[]
function brief.keep_open(aim, questions)
  local known = {}
  for _, question in ipairs(aim.questions) do
    known[question] = true
  end
  for _, question in ipairs(questions) do
    if not known[question] then
      aim.questions[#aim.questions + 1], known[question] = question, true
    end
  end
end

return brief
