-- Claude Code, through `claude -p` with JSON in both directions.

local SETBACKS = { [401] = "auth", [403] = "auth", [429] = "rate", [529] = "rate" }

---@param call swarm.ConnectorCall
---@return swarm.Launch
local function launch(call)
  -- `--tools` is what makes a call read-only: a permission mode still honours the user's allow rules.
  local args = call.writable
      and { "--permission-mode", "acceptEdits", "--tools", "Read,Glob,Grep,Edit,Write,Bash", "--allowedTools", "Bash" }
    or { "--permission-mode", "dontAsk", "--tools", "Read,Glob,Grep" }
  if call.cwd ~= call.workspace then
    table.move({ "--add-dir", call.workspace }, 1, 2, #args + 1, args)
  end
  -- Only a message marked `client_composed` is safe from `@file` and `/command` handling.
  local message = { type = "user", client_composed = true, message = { role = "user", content = call.prompt } }
  -- By default it retries even a 401 for three minutes.
  return { args = args, stdin = json.encode(message) .. "\n", env = { CLAUDE_CODE_MAX_RETRIES = "2" } }
end

---@param block table
---@return string?
local function activity(block)
  if block.type == "tool_use" then
    local input = block.input or {}
    return block.name .. " " .. tostring(input.command or input.file_path or input.pattern or "")
  end
  return block.type == "text" and block.text or nil
end

---@param record table
---@return swarm.AgentEvent[]
local function conclusion(record)
  local usage = record.usage or {}
  local events = {
    {
      type = "usage",
      input = usage.input_tokens,
      cache_read = usage.cache_read_input_tokens,
      cache_write = usage.cache_creation_input_tokens,
      output = usage.output_tokens,
      cost = record.total_cost_usd,
    },
  }
  -- `subtype` says "success" after API failures too.
  if record.is_error == false then
    events[2], events[3] = { type = "answer", text = record.result or "" }, { type = "done" }
  else
    events[2] = {
      type = "failed",
      message = record.result or table.concat(record.errors or { record.subtype }, "\n"),
      setback = record.api_error == "usage_limit_reached" and "quota" or SETBACKS[record.api_error_status],
    }
  end
  return events
end

---@param line string
---@return swarm.AgentEvent[]?
local function parse(line)
  local record = json.decode(line)
  if type(record) ~= "table" then
    return nil
  elseif record.type == "system" and record.subtype == "init" then
    return { { type = "session", id = record.session_id }, { type = "model", name = record.model } }
  elseif record.type == "system" and record.subtype == "api_retry" then
    return { { type = "activity", text = "retrying after " .. tostring(record.error) } }
  elseif record.type == "assistant" then
    local events = {}
    for _, block in ipairs(record.message.content) do
      events[#events + 1] = activity(block) and { type = "activity", text = activity(block) }
    end
    return events
  elseif record.type == "result" then
    return conclusion(record)
  end
end

---@type swarm.Connector
return {
  -- stylua: ignore
  command = {
    "claude", "-p", "--output-format", "stream-json", "--verbose", "--input-format", "stream-json",
    -- These keep a repository's hooks and MCP servers from running.
    "--setting-sources", "user", "--strict-mcp-config",
    "--permission-prompts", "none",
  },
  family = "anthropic",
  tier = 3,
  env = { "ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR" },
  state = function(env)
    return { env.CLAUDE_CONFIG_DIR or "~/.claude" }
  end,
  settings = { "settings.json", "CLAUDE.md", "agents/", "commands/", "hooks/", "plugins/", "rules/", "skills/" },
  private = { "~/.claude.json" },
  signatures = { auth = { "not logged in" }, quota = { "credit balance is too low" } },
  launch = launch,
  parse = parse,
}
