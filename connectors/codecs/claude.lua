-- Claude Code's transcripts: `projects/SLUG/ID.jsonl`, where each message names its parent.

local LONGEST_SLUG = 200
-- Of the latest prompts, so that memory does not grow with the file.
local REMEMBERED = 2000
local REWOUND = "The user went back here, and withdrew everything from this message of theirs on: "

---@param content string|table|nil
---@return string
local function plain(content)
  if type(content) ~= "table" then
    return content or ""
  end
  local pieces = {}
  for index, block in ipairs(content) do
    pieces[index] = block.text or ("[%s left out]"):format(block.type)
  end
  return table.concat(pieces, "\n")
end

---@param block table
---@param record table
---@return swarm.Said?
local function event(block, record)
  if block.type == "tool_use" then
    return { type = "tool_call", id = block.id, name = block.name, input = json.encode(block.input or {}) }
  elseif block.type == "tool_result" then
    local text = plain(block.content)
    -- It makes one up for a call that has none.
    if
      block.is_error and (text:find("^%[Tool call result not in this copy") or text:find("^%[Tool call interrupted"))
    then
      return nil
    end
    return { type = "tool_result", id = block.tool_use_id, text = text, failed = block.is_error }
  elseif block.type ~= "text" then
    return { type = "other", text = block.type:find("thinking") and "reasoning" or block.type }
  elseif record.isCompactSummary then
    return { type = "compaction", text = block.text }
  elseif record.type == "user" and block.text:find("^%[Request interrupted by user[%a ]*%]$") then
    return { type = "interruption" }
  end
  return { type = record.type, text = block.text }
end

--- A second prompt below the same parent starts a new branch, and so does one that starts the chain again.
---@param events swarm.Said[]
---@param record table
---@param memo table
local function note_rewind(events, record, memo)
  local prompt, at_root = nil, memo.at_root
  for _, said in ipairs(events) do
    prompt = prompt or said.type == "user" and said.text:sub(1, (utf8.offset(said.text, 81) or 0) - 1)
  end
  memo.at_root = false
  if not prompt then
    return
  end
  memo.count = (memo.count or 0) + 1
  if memo.count % REMEMBERED == 1 then
    memo.older, memo.recent = memo.recent or {}, {}
  end
  local parent = record.parentUuid or memo.count
  local earlier = at_root and memo.first or memo.recent[parent] or memo.older[parent]
  memo.recent[parent], memo.first = prompt, not at_root and memo.first or prompt
  if earlier then
    table.insert(events, 1, { type = "compaction", text = REWOUND .. earlier })
  end
end

---@param line string
---@param memo table
---@return swarm.Said[]?
local function read(line, memo)
  local record = json.decode(line)
  -- Bookkeeping may come between the start of a chain and its first prompt. A compaction starts one too.
  if not (record.parentUuid or record.isSidechain) and line:find('"parentUuid"%s*:%s*null') then
    memo.at_root = record.subtype ~= "compact_boundary"
  end
  if record.type == "attachment" and record.attachment.type == "queued_command" and not record.isSidechain then
    return { { type = "user", text = plain(record.attachment.prompt) } }
  elseif record.type ~= "user" and record.type ~= "assistant" then
    -- Each version adds kinds of bookkeeping. All belong to a session or a message, and none has a place in the chain.
    local known = record.type == "system" or record.type == "attachment" or record.type == "progress"
    return (known or not record.uuid and (record.sessionId or record.leafUuid or record.messageId)) and {} or nil
  elseif record.isSidechain or record.isMeta or record.message.model == "<synthetic>" then
    return {}
  end
  local content, events = record.message.content, {}
  for _, block in ipairs(type(content) == "string" and { { type = "text", text = content } } or content) do
    events[#events + 1] = event(block, record)
  end
  note_rewind(events, record, memo)
  return events
end

--- As its JavaScript does it, by UTF-16 units.
---@param cwd string
---@return string
local function slug(cwd)
  local letters, hash = {}, 0
  for _, code in utf8.codes(cwd) do
    for _, unit in ipairs(code > 0xFFFF and { 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF) } or { code }) do
      letters[#letters + 1] = unit < 128 and string.char(unit):match("%w") or "-"
      hash = (hash * 31 + unit) & 0xFFFFFFFF
    end
  end
  if #letters <= LONGEST_SLUG then
    return table.concat(letters)
  end
  local digits, rest = "", math.min(hash, (1 << 32) - hash)
  repeat
    digits, rest = ("0123456789abcdefghijklmnopqrstuvwxyz"):sub(rest % 36 + 1, rest % 36 + 1) .. digits, rest // 36
  until rest == 0
  return table.concat(letters, "", 1, LONGEST_SLUG) .. "-" .. digits
end

---@param messages swarm.Message[]
---@param target swarm.Target
---@return swarm.Written
local function write(messages, target)
  local lines, parent = {}, nil
  local function add(role, content)
    local uuid = ("%s%012x"):format(target.id:sub(1, 24), #lines)
    local record = {
      type = role,
      uuid = uuid,
      parentUuid = parent,
      isSidechain = false,
      sessionId = target.id,
      timestamp = target.time,
      cwd = target.cwd,
      version = target.version,
      -- It merges neighbours that have the same id, or none.
      message = { role = role, content = content, id = role == "assistant" and "msg_" .. uuid or nil },
    }
    -- Lua has no null, and the first message needs one for its parent.
    lines[#lines + 1] = (parent and "{" or '{"parentUuid":null,') .. json.encode(record):sub(2) .. "\n"
    parent = uuid
  end
  for _, message in ipairs(messages) do
    local blocks, results = { message.text and { type = "text", text = message.text } }, {}
    for index, call in ipairs(message.calls) do
      blocks[#blocks + 1] = { type = "tool_use", id = call.id, name = call.name, input = json.decode(call.arguments) }
      results[index] = { type = "tool_result", tool_use_id = call.id, content = call.result, is_error = call.failed }
    end
    add(message.role, message.role == "user" and message.text or blocks)
    if results[1] then
      add("user", results)
    end
  end
  local path = ("projects/%s/%s.jsonl"):format(slug(target.cwd), target.id)
  return { id = target.id, path = path, text = table.concat(lines) }
end

---@type swarm.Codec
return {
  recognises = function(start)
    local has_session = start:find('"sessionId"%s*:') and not start:find('"projectHash"%s*:')
    return not not (start:find('"parentUuid"%s*:') or has_session and start:find('^{%s*"type"'))
  end,
  read = read,
  write = write,
  open = function(id)
    return { "claude", "--resume", id }
  end,
}
