-- Gemini CLI's chats: `tmp/PROJECT/chats/session-TIME-ID8.jsonl`. A message is written again each time that it grows.

-- The connector puts these before a prompt that the CLI would not take as plain text.
local ESCAPED = "^Each at sign below has had one backslash put before it%. Read the text without those%.\n\n"
local REQUEST = "The request:\n"
-- Of the latest parts, so that memory does not grow with the file.
local REMEMBERED = 20000
-- What it puts in the place of a result or an answer that never came.
local MADE_UP = {
  ["Operation interrupted or cancelled."] = true,
  ["The tool execution result was lost due to context management truncation."] = true,
}
local INTERRUPTED = "[The previous response was interrupted before it completed.]"
local REWOUND = "The user went back here, and withdrew the latest part of the conversation."

---@param text string
---@return boolean
local function is_context(text)
  return (text:find("^%s*<session_context>") or text:find("^%s*<hook_context>")) ~= nil
end

--- It drops such a message when it loads a chat.
---@param text string
---@return boolean
local function needs_heading(text)
  return is_context(text) or text:find("^%s*[/?]") ~= nil or text:sub(1, #REQUEST) == REQUEST
end

---@param text string
---@return swarm.Said?
local function user_event(text)
  if is_context(text) then
    return nil
  elseif text:find("^%s*<state_snapshot>") then
    return { type = "compaction", text = text }
  elseif text:find(ESCAPED) then
    text = text:gsub(ESCAPED, ""):gsub("\\@", "@")
  elseif text:sub(1, #REQUEST) == REQUEST and needs_heading(text:sub(#REQUEST + 1)) then
    text = text:sub(#REQUEST + 1)
  end
  return { type = "user", text = text }
end

--- It records a command that failed as a success, and gives the code in the lines that it adds after the output.
---@param text string
---@return boolean
local function command_failed(text)
  local code, rest = text:match("^.*\nExit Code: (%-?%d+)\n(.*)")
  rest = (rest or ""):gsub("^Signal: [^\n]*\n", ""):gsub("^Background PIDs: [^\n]*\n", "")
  return code ~= "0" and rest:find("^Process Group PGID: ") ~= nil and not rest:find("\nProcess Group PGID: ")
end

---@param answer table
---@return swarm.Said?
local function result_event(answer)
  local response = answer.response or {}
  if MADE_UP[response.error] then
    return nil
  end
  local body = response.error or response.output or response
  local text = type(body) == "string" and body or json.encode(body)
  local failed = response.error or answer.name == "run_shell_command" and command_failed(text)
  return { type = "tool_result", id = answer.id or answer.name, text = text, failed = not not failed }
end

---@param content string|table|nil
---@return table[]
local function parts_of(content)
  local parts = {}
  for index, part in ipairs(type(content) == "table" and content[1] and content or { content }) do
    parts[index] = type(part) == "string" and { text = part } or part
  end
  return parts
end

--- Adds what is new in a message.
---@param message table
---@param seen table
---@param events swarm.Reading[]
local function take(message, seen, events)
  local function once(key, event)
    seen.count = (seen.count or 0) + 1
    if seen.count % REMEMBERED == 1 then
      seen.older, seen.recent = seen.recent or {}, {}
    end
    events[#events + 1] = not (seen.recent[key] or seen.older[key]) and event or nil
    seen.recent[key] = true
  end
  local function take_part(part, key)
    local call, answer = part.functionCall, part.functionResponse
    if call then
      local input = json.encode(call.args or {})
      once(
        "call " .. (call.id or key),
        { type = "tool_call", id = call.id or call.name, name = call.name, input = input }
      )
    elseif answer then
      once("result " .. (answer.id or key), result_event(answer))
    elseif part.thought or part.inlineData or part.fileData then
      once(key, { type = "other", text = part.thought and "reasoning" or "media" })
    elseif part.text == INTERRUPTED then
      once(key, { type = "interruption" })
    elseif part.text and part.text ~= "" then
      once(key, message.type == "gemini" and { type = "assistant", text = part.text } or user_event(part.text))
    elseif not (part.text or part.thoughtSignature) and next(part) then
      events[#events + 1] = false
    end
  end
  if message.thoughts and message.thoughts[1] then
    take_part({ thought = true }, message.id .. " thoughts")
  end
  for index, part in ipairs(parts_of(message.content)) do
    take_part(part, message.id .. " " .. index)
  end
  for _, call in ipairs(message.toolCalls or {}) do
    take_part { functionCall = call }
  end
  for _, call in ipairs(message.toolCalls or {}) do
    for index, part in ipairs(parts_of(call.result)) do
      local answer = part.text
        and { id = call.id, response = { [call.status == "error" and "error" or "output"] = part.text } }
      take_part(answer and { functionResponse = answer } or part, call.id .. " " .. index)
    end
  end
end

---@param line string
---@param memo table
---@return swarm.Reading[]?
local function read(line, memo)
  local record, events = json.decode(line), {}
  if record["$rewindTo"] then
    return { { type = "compaction", text = REWOUND } }
  elseif record.type == "info" or record.type == "error" or record.type == "warning" then
    return { record.content == "Request cancelled." and { type = "interruption" } or nil }
  end
  local is_message = record.type == "user" or record.type == "gemini"
  if not (is_message or record.projectHash or record["$set"] or record["$patch"]) then
    return nil
  end
  -- Patches are passed over: they trim what the model is sent, and do not change what was said.
  for _, message in ipairs(is_message and { record } or (record["$set"] or record).messages or {}) do
    if message.type == "user" or message.type == "gemini" then
      take(message, memo, events)
    end
  end
  return events
end

---@param messages swarm.Message[]
---@param target swarm.Target
---@return swarm.Written
local function write(messages, target)
  local header = { sessionId = target.id, projectHash = target.cwd_sha256, kind = "main" }
  header.startTime, header.lastUpdated = target.time, target.time
  local lines = { json.encode(header) .. "\n" }
  for index, message in ipairs(messages) do
    local text, calls = message.text or "", {}
    for place, call in ipairs(message.calls) do
      local response = { [call.failed and "error" or "output"] = call.result }
      calls[place] = {
        id = call.id,
        name = call.name,
        args = json.decode(call.arguments),
        status = call.failed and "error" or "success",
        timestamp = target.time,
        result = { { functionResponse = { id = call.id, name = call.name, response = response } } },
      }
    end
    local is_user = message.role == "user"
    lines[index + 1] = json.encode {
      id = ("%s%012x"):format(target.id:sub(1, 24), index),
      timestamp = target.time,
      type = is_user and "user" or "gemini",
      content = is_user and { { text = (needs_heading(text) and REQUEST or "") .. text } } or text,
      toolCalls = calls[1] and calls,
    } .. "\n"
  end
  -- When it first runs in a folder, it names the project, and takes over the chats that are filed under its hash.
  local project = ((json.decode(target.index or "") or {}).projects or {})[target.cwd] or target.cwd_sha256
  local moment = target.time:sub(1, 16):gsub(":", "-")
  local path = ("tmp/%s/chats/session-%s-%s.jsonl"):format(project, moment, target.id:sub(1, 8))
  return { id = target.id, path = path, text = table.concat(lines) }
end

---@type swarm.Codec
return {
  recognises = function(start)
    return start:find('"projectHash"%s*:') ~= nil
  end,
  read = read,
  index = "projects.json",
  write = write,
  open = function(id)
    return { "gemini", "--resume", id }
  end,
}
