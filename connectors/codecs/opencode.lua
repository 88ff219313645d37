-- OpenCode's sessions, which live in its database: `opencode export` prints one, and `opencode import` takes one.

-- It makes this up for a call that has no result.
local ABORTED = "Tool execution aborted"
-- Parts that say nothing, or whose words come again in another.
local BOOKKEEPING = " text step-start step-finish snapshot patch agent retry compaction subtask "
local UNDONE = "The user went back, and withdrew the latest part of the conversation."

---@param part table
---@return swarm.Said?
local function result_event(part)
  local state = part.state
  if state.status == "completed" then
    local exit = tonumber((state.metadata or {}).exit)
    return { type = "tool_result", id = part.callID, text = state.output, failed = exit ~= nil and exit ~= 0 }
  elseif state.status == "error" and state.error ~= ABORTED then
    return { type = "tool_result", id = part.callID, text = state.error, failed = true }
  end
end

---@param message table
---@param events swarm.Reading[]
local function take(message, events)
  local info, results = message.info, {}
  for _, part in ipairs(message.parts) do
    if part.type == "text" and part.text ~= "" and not part.ignored then
      events[#events + 1] = { type = info.summary == true and "compaction" or info.role, text = part.text }
    elseif part.type == "tool" and type(part.state) == "table" then
      local input = json.encode(part.state.input or {})
      events[#events + 1] = { type = "tool_call", id = part.callID, name = part.tool, input = input }
      results[#results + 1] = result_event(part)
    elseif part.type == "reasoning" or part.type == "file" then
      events[#events + 1] = { type = "other", text = part.type }
    elseif not BOOKKEEPING:find(" " .. tostring(part.type) .. " ", 1, true) then
      events[#events + 1] = false
    end
  end
  table.move(results, 1, #results, #events + 1, events)
  events[#events + 1] = info.error and info.error.name == "MessageAbortedError" and { type = "interruption" } or nil
end

---@param text string
---@param memo table
---@return swarm.Reading[]?
local function read(text, memo)
  local piece, events = json.decode(text), {}
  if piece.info then
    memo.revert = (piece.info.revert or {}).messageID
    return { memo.revert and memo.has_messages and { type = "compaction", text = UNDONE } or nil }
  end
  local message = piece.messages[1]
  -- What the user has undone stays in the session until their next message.
  memo.has_messages, memo.undone = true, memo.undone or memo.revert and message.info.id == memo.revert
  if not memo.undone then
    take(message, events)
  end
  return events
end

---@param call swarm.ToolCall
---@param now integer
---@return table
local function tool_part(call, now)
  local state = { input = json.decode(call.arguments), time = { start = now, ["end"] = now } }
  if call.failed then
    state.status, state.error = "error", call.result
  else
    state.status, state.output, state.title, state.metadata = "completed", call.result, call.name, {}
  end
  return { type = "tool", tool = call.name, callID = call.id, state = state }
end

---@param messages swarm.Message[]
---@param target swarm.Target
---@return swarm.Written
local function write(messages, target)
  -- It orders by ids, which begin with a time and a counter. These have to come before any that it makes next.
  local function new_id(kind, stamp)
    return ("%s_%012x%s"):format(kind, stamp & 0xFFFFFFFFFFFF, target.id:gsub("-", ""):sub(-14))
  end
  local session, written, parent = new_id("ses", ~(target.millis << 12)), {}, nil
  -- It goes on with the model that the last message names, and fails if there is none of that name.
  local name = target.model or error("OpenCode needs a model for a session; set the pool's `model`", 0)
  local provider, model = (name:find("/") and name or "swarm/" .. name):match("^(.-)/(.*)$")
  for index, message in ipairs(messages) do
    local now = target.millis - #messages + index - 1
    local info = { id = new_id("msg", now << 12), sessionID = session, role = message.role, agent = "build" }
    if message.role == "user" then
      parent, info.time, info.model = info.id, { created = now }, { providerID = provider, modelID = model }
    else
      info.parentID, info.time, info.providerID, info.modelID =
        parent, { created = now, completed = now }, provider, model
      info.mode, info.path, info.cost = "build", { cwd = target.cwd, root = target.cwd }, 0
      info.tokens = { input = 0, output = 0, reasoning = 0, cache = { read = 0, write = 0 } }
      info.finish = message.calls[1] and "tool-calls" or "stop"
    end
    local parts = { message.text and { type = "text", text = message.text } }
    for _, call in ipairs(message.calls) do
      parts[#parts + 1] = tool_part(call, now)
    end
    for place, part in ipairs(parts) do
      part.id, part.sessionID, part.messageID = new_id("prt", (now << 12) + place), session, info.id
    end
    written[index] = { info = info, parts = parts }
  end
  local first = messages[1].text or ""
  local info = {
    id = session,
    slug = "swarm",
    projectID = "global",
    directory = target.cwd,
    title = first:sub(1, (utf8.offset(first, 61) or 0) - 1):gsub("%s+", " "),
    version = target.version or "0",
    time = { created = target.millis - #messages, updated = target.millis },
  }
  local text = json.encode { info = info, messages = written }
  return { id = session, text = text, env = { OPENCODE_DISABLE_PROJECT_CONFIG = "true" } }
end

---@type swarm.Codec
return {
  recognises = function(start)
    return (start:find('^{%s*"info"%s*:') or start:find('^{%s*"messages"%s*:%s*%[%s*{%s*"parts"')) ~= nil
  end,
  document = true,
  read = read,
  write = write,
  open = function(id)
    return { "opencode", "--session", id }
  end,
  export = function(id)
    return { "export", "--pure", id }
  end,
  import = function(file)
    return { "import", "--pure", file }
  end,
}
