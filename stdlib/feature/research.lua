-- The research stage of the `feature` workflow: streams side by side, and one synthesis of them.

local brief = require("std.feature.brief")
local prompt = require("std.prompt")
local schema = require("std.schema")

local research = {}

local SURVEY = [[
Look over this project, and list what must be found out before the objective can be specified.
Give at most %d questions that separate people could look into at the same time. Give as few as the objective needs;
a plain one needs none.]]

local STREAM = [[
Answer this question by reading the project, and change nothing. Name the files that each finding rests on.

%s]]

local SYNTHESIS = [[
Put the research together into what the author of the specification needs: the code to change, its conventions, how
it is tested, and the risks. Check the project where streams disagree. What a failed or partial stream left
unanswered is an open question, not a finding.]]

---@class std.feature.Stream
---@field question string
---@field state "complete"|"partial"|"failed"
---@field ref swarm.Ref Of its report.

--- What an agent said before it failed is kept, as a finding that nobody has vouched for.
---@param aim std.feature.Aim
---@param question string
---@param number integer
---@return { stream: std.feature.Stream, report: std.feature.Report }
local function investigate(aim, question, number)
  local task = { label = "research " .. number, task = STREAM:format(question) }
  local answer = brief.send(aim, task, { role = "scout", try = true })
  local report, state = answer.value, "failed"
  if answer.ok then
    state = report.complete and "complete" or "partial"
  else
    local said = prompt.clip(answer.text, 8000)
    report = {
      summary = "This stream failed: " .. prompt.clip(answer.error.message, 1000),
      complete = false,
      findings = swarm.json.array { said:find("%S") and "Unfinished: " .. said or nil },
      blockers = swarm.json.array(),
      questions = { question },
    }
  end
  local ref = swarm.cas.put(swarm.json.encode(report), { label = ("%s: %s"):format(task.label, state) }) --[[@as string]]
  return { stream = { question = question, state = state, ref = ref }, report = report }
end

---@param aim std.feature.Aim
---@param most integer
---@return string[]
local function survey(aim, most)
  local questions = schema.array { type = "string", minLength = 1, maxLength = 1000 }
  questions.maxItems = most
  return aim:persist("The survey", function()
    local options = { role = "scout", schema = schema.object { questions = questions } }
    return brief.send(aim, { label = "survey", task = SURVEY:format(most) }, options).value.questions
  end)
end

---@param aim std.feature.Aim
---@param report std.feature.Report
local function take_in(aim, report)
  brief.keep_open(aim, report.questions)
  if #report.blockers > 0 then
    aim:unblock("Research", "\n" .. prompt.list(report.blockers))
  end
end

---@param aim std.feature.Aim
---@param most integer Streams.
---@return std.feature.Stream[] streams, string? synthesis
function research.run(aim, most)
  local streams, material, unanswered = swarm.json.array(), {}, {}
  local questions = most > 0 and survey(aim, most) or {}
  if #questions == 0 then
    return streams, nil
  end
  aim:listen()
  local results = swarm.map(questions, function(question, number)
    local result = investigate(aim, question, number)
    take_in(aim, result.report)
    return result
  end, {
    key = function(_, number)
      return "research " .. number
    end,
  })
  for number, result in ipairs(results) do
    local name, stream = "research " .. number, result.stream
    streams[number], aim.refs[name] = stream, stream.ref
    material[name] = ("%s (%s)\n%s"):format(stream.question, stream.state, swarm.json.encode(result.report))
    if stream.state ~= "complete" then
      unanswered[#unanswered + 1] = ("%s is %s: %s"):format(name, stream.state, stream.question)
      swarm.log(unanswered[#unanswered])
    end
  end
  local synthesis = aim:persist("The synthesis", function()
    local task = { label = "synthesis", task = SYNTHESIS, obligations = unanswered, material = material }
    return brief.send(aim, task, { role = "architecture" }).value
  end)
  local text = swarm.json.encode(synthesis)
  aim.refs.synthesis = swarm.cas.put(text, { label = "synthesis" }) --[[@as string]]
  take_in(aim, synthesis)
  return streams, text
end

return research
