-- Codex's rollouts: `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`. A fork holds only what it adds to its parent.

local BOOKKEEPING = " session_meta turn_context world_state token_usage_record event_msg "
-- A result has no flag for failure, so one is written where its text alone would mislead.
local FAILED, SUCCEEDED = "[The call failed]\n", "[The call succeeded]\n"
-- Each is held to the start, where Codex speaks: further on, a command may print anything.
-- stylua: ignore
local FAILURES = {
  "^Exit code:? %-?[1-9]", "^Script failed", "^Chunk ID: %w+\nWall time: [^\n]*\nProcess exited with code %-?[1-9]",
  "^Wall time: [^\n]*\nProcess exited with code %-?[1-9]", "^Wall time: [^\n]*\naborted by user$",
  "^aborted by user after [%d.]+s$", "^apply_patch verification failed", "^failed to parse function arguments",
  "^unsupported call", "^unsupported custom tool call", "^exec_command failed", "^write_stdin failed",
}
-- A command's result as a script prints it. The command's own output is a string in it, with its quotes escaped.
local FAILED_IN_SCRIPT = '{"chunk_id":"%w+","wall_time_seconds":[%d.e-]+,"exit_code":%-?[1-9]'
-- The same, from the older shell tool.
local FAILED_IN_SHELL = '^{"output":".*","metadata":{"exit_code":%-?[1-9]%d*,"duration_seconds":[%d.e-]+}}$'
-- What Codex itself says in the user's name, in rollouts that do not label it.
local CONTEXT = { "^<environment_context>", "^<user_instructions>", "^<turn_aborted>", "^# AGENTS%.md instructions" }

---@param text string
---@param patterns string[]
---@return boolean
local function matches(text, patterns)
  for _, pattern in ipairs(patterns) do
    if text:find(pattern) then
      return true
    end
  end
  return false
end

---@param output string
---@return string text
---@return boolean failed
local function outcome(output)
  for _, mark in ipairs { FAILED, SUCCEEDED } do
    if output:sub(1, #mark) == mark then
      return output:sub(#mark + 1), mark == FAILED
    end
  end
  local in_script = output:find("^Script ") and output:find(FAILED_IN_SCRIPT)
  return output, matches(output, FAILURES) or (in_script or output:find(FAILED_IN_SHELL)) ~= nil
end

---@param item table
---@return swarm.Said[]
local function message_events(item)
  local kinds, events = (item.internal_chat_message_metadata_passthrough or {}).content_item_kinds or {}, {}
  for index, part in ipairs((item.role == "user" or item.role == "assistant") and item.content or {}) do
    local kind = kinds[index] or "unknown"
    if not part.text then
      events[#events + 1] = { type = "other", text = part.type }
    elseif
      item.role == "assistant"
      or kind:find("^user%.")
      or kind == "unknown" and not matches(part.text, CONTEXT)
    then
      events[#events + 1] = { type = item.role, text = part.text }
    end
  end
  return events
end

---@param item table
---@return swarm.Said[]
local function result_events(item)
  local pieces = {}
  for index, part in ipairs(type(item.output) == "string" and { { text = item.output } } or item.output) do
    pieces[index] = part.text or ("[%s left out]"):format(part.type)
  end
  -- It makes this one up for a call that has none.
  if table.concat(pieces) == "aborted" then
    return {}
  end
  local text, failed = outcome(table.concat(pieces))
  return { { type = "tool_result", id = item.call_id, text = text, failed = failed } }
end

---@param item table
---@return swarm.Said[]?
local function item_events(item)
  if item.type == "message" then
    return message_events(item)
  elseif item.type == "function_call" or item.type == "custom_tool_call" then
    return { { type = "tool_call", id = item.call_id, name = item.name, input = item.arguments or item.input } }
  elseif item.type == "local_shell_call" then
    return { { type = "tool_call", id = item.call_id, name = "shell", input = json.encode(item.action) } }
  elseif item.type == "function_call_output" or item.type == "custom_tool_call_output" then
    return result_events(item)
  elseif item.type == "additional_tools" or item.type == "ghost_snapshot" then
    return {}
  elseif matches(item.type, { "^reasoning$", "^compaction", "_call$", "_output$" }) then
    return { { type = "other", text = item.type } }
  end
end

---@param line string
---@return swarm.Said[]?
local function read(line)
  local record = json.decode(line)
  local payload = record.payload
  if record.type == "response_item" then
    return item_events(payload)
  elseif record.type == "compacted" then
    return { { type = "compaction", text = payload.message } }
  elseif payload.type == "turn_aborted" then
    return { { type = "interruption" } }
  elseif payload.type == "thread_rolled_back" then
    local text = ("The user went back here, and withdrew their last %d turns."):format(payload.num_turns)
    return { { type = "compaction", text = text } }
  end
  return BOOKKEEPING:find(" " .. record.type .. " ", 1, true) and {} or nil
end

---@param call swarm.ToolCall
---@return string
local function output(call)
  local text, failed = outcome(call.result)
  local speaks_for_itself = text == call.result and failed == call.failed and text ~= "aborted"
  return (speaks_for_itself and "" or call.failed and FAILED or SUCCEEDED) .. call.result
end

---@param messages swarm.Message[]
---@param target swarm.Target
---@return swarm.Written
local function write(messages, target)
  local lines, turn = {}, nil
  local function add(kind, payload)
    lines[#lines + 1] = json.encode { timestamp = target.time, ordinal = #lines, type = kind, payload = payload }
      .. "\n"
  end
  local function new_id()
    return ("%s%012x"):format(target.id:sub(1, 24), #lines)
  end
  -- The model is sent the response items. Its picker and its screen show the events.
  local function show(kind, part)
    local item = { type = kind, id = new_id(), content = { part } }
    add("event_msg", { type = "item_completed", thread_id = target.id, turn_id = turn, item = item })
  end
  local function end_turn()
    if turn then
      add("event_msg", { type = "task_complete", turn_id = turn })
    end
  end
  add("session_meta", {
    id = target.id,
    timestamp = target.time,
    cwd = target.cwd,
    originator = "swarm",
    cli_version = target.version or "0.0.0",
    source = "cli",
    history_mode = "paginated",
  })
  for _, message in ipairs(messages) do
    local text = message.text
    if message.role == "user" then
      end_turn()
      turn = new_id()
      add("event_msg", { type = "task_started", turn_id = turn })
      add("response_item", {
        type = "message",
        role = "user",
        content = { { type = "input_text", text = text } },
        internal_chat_message_metadata_passthrough = { content_item_kinds = { "user.text" } },
      })
      show("UserMessage", { type = "text", text = text })
    elseif text then
      add(
        "response_item",
        { type = "message", role = "assistant", content = { { type = "output_text", text = text } } }
      )
      show("AgentMessage", { type = "Text", text = text })
    end
    for _, call in ipairs(message.calls) do
      local kind, arguments = call.raw and "custom_tool_call" or "function_call", not call.raw and call.arguments or nil
      add(
        "response_item",
        { type = kind, call_id = call.id, name = call.name, input = call.raw, arguments = arguments }
      )
    end
    for _, call in ipairs(message.calls) do
      local kind = call.raw and "custom_tool_call_output" or "function_call_output"
      add("response_item", { type = kind, call_id = call.id, output = output(call) })
    end
  end
  end_turn()
  local day, moment = target.time:sub(1, 10):gsub("-", "/"), target.time:sub(1, 19):gsub(":", "-")
  local path = ("sessions/%s/rollout-%s-%s.jsonl"):format(day, moment, target.id)
  return { id = target.id, path = path, text = table.concat(lines) }
end

---@type swarm.Codec
return {
  recognises = function(start)
    return (start:find('"type"%s*:%s*"session_meta"') or start:find('"type"%s*:%s*"response_item"')) ~= nil
  end,
  base = function(line)
    local record = line:find('"history_base"', 1, true) and json.decode(line)
    local base = record and record.payload and record.payload.history_base
    return base and { base.thread_id, base.end_byte_offset }
  end,
  read = read,
  write = write,
  open = function(id)
    return { "codex", "resume", id }
  end,
}
