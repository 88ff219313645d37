-- Claude Code, through `claude -p` with JSON in both directions.

-- stylua: ignore
local HEADLESS = {
  "-p", "--output-format", "stream-json", "--verbose", "--input-format", "stream-json",
  -- These keep a repository's hooks and MCP servers from running.
  "--setting-sources", "user", "--strict-mcp-config",
}
-- stylua: ignore
local FLAGS = {
  "--add-dir", "--allowedTools", "--disallowedTools", "--effort", "--fork-session", "--json-schema",
  "--permission-prompts", "--setting-sources", "--strict-mcp-config", "--tools",
}
local TIERS = { fable = 3, opus = 3, sonnet = 2 }
local WINDOWS = { five_hour = 300, seven_day = 10080 }
local SETBACKS = { [401] = "auth", [403] = "auth", [429] = "rate", [503] = "rate", [529] = "rate" }
-- The kernel refuses an argument of 128 KiB.
local LONGEST_SCHEMA = 100000

---@param outputs table<string, swarm.ProbeOutput>
---@return swarm.Model[]
local function models(outputs)
  local listed, applied = {}, nil
  for line in outputs.models.stdout:gmatch("[^\n]+") do
    local answer = ((json.decode(line) or {}).response or {}).response or {}
    listed, applied = answer.models or listed, answer.applied and answer.applied.model or applied
  end
  local found, seen = {}, {}
  local function add(name, real)
    local tier = TIERS[real:match("claude%-(%a+)")] or 1
    if not seen[name] then
      seen[name], found[#found + 1] = true, { name = name, tier = tier, default = name == applied }
    end
  end
  for _, model in ipairs(listed) do
    local real = model.resolvedModel or model.value
    add(real, real)
    add(model.value == "default" and real or model.value, real)
  end
  if applied then
    add(applied, applied)
  end
  return found
end

---@param outputs table<string, swarm.ProbeOutput>
---@param env table<string, string>
---@return swarm.Inventory
local function inspect(outputs, env)
  local missing, login = {}, (json.decode(outputs.auth.stdout) or {}).loggedIn == true
  for _, flag in ipairs(FLAGS) do
    missing[#missing + 1] = not outputs.help.stdout:find(flag, 1, true) and flag or nil
  end
  return {
    version = outputs.version.stdout:match("^(%d%S*) %(Claude Code%)"),
    missing = missing,
    login = login,
    signed_in = login or (env.ANTHROPIC_API_KEY or env.ANTHROPIC_AUTH_TOKEN) ~= nil,
    models = models(outputs),
  }
end

--- `--tools` is what makes a call read-only: a permission mode still honours the user's allow rules.
---@param call swarm.ConnectorCall
---@return string
local function tools(call)
  local kept = {}
  for name in (call.writable and "Read Glob Grep Edit Write Bash" or "Read Glob Grep"):gmatch("%S+") do
    kept[#kept + 1] = call.allows(name) and name or nil
  end
  return table.concat(kept, ",")
end

--- It answers through a tool, whose input has to be an object.
---@param schema table?
---@return string?
local function tool_schema(schema)
  if not schema or schema.type ~= "object" or schema.anyOf or schema.oneOf or schema.allOf then
    return nil
  end
  schema["$schema"] = nil
  local text = json.encode(schema)
  return #text <= LONGEST_SCHEMA and text or nil
end

---@param call swarm.ConnectorCall
---@return swarm.Launch
local function launch(call)
  local args = { "--permission-prompts", "none", table.unpack(HEADLESS) }
  local function option(name, value)
    args[#args + 1] = value and name .. "=" .. value or nil
  end
  option("--permission-mode", call.writable and "acceptEdits" or "dontAsk")
  option("--tools", tools(call))
  option("--allowedTools", call.writable and "Bash")
  option("--disallowedTools", call.tools and call.tools.deny and table.concat(call.tools.deny, ","))
  option("--add-dir", call.cwd ~= call.workspace and call.workspace)
  option("--append-system-prompt-file", call.instructions and call.temp .. "/instructions.md")
  option("--model", call.model)
  option("--effort", call.effort)
  option("--json-schema", tool_schema(call.schema))
  option("--resume", call.session_file)
  args[#args + 1] = call.session_file and "--fork-session"
  -- Only a message marked `client_composed` is safe from `@file` and `/command` handling.
  local message = { type = "user", client_composed = true, message = { role = "user", content = call.prompt } }
  return {
    args = args,
    stdin = json.encode(message) .. "\n",
    files = { ["instructions.md"] = call.instructions },
    env = {
      -- By default it retries even a 401 for three minutes.
      CLAUDE_CODE_MAX_RETRIES = "2",
      -- What one call noted would steer every later one.
      CLAUDE_CODE_DISABLE_AUTO_MEMORY = "1",
      DISABLE_AUTOUPDATER = "1",
      ANTHROPIC_BASE_URL = call.base_url,
      -- Without a key, it would send its login to that server.
      ANTHROPIC_API_KEY = call.base_url and "none",
    },
  }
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

---@param info table
---@return swarm.AgentEvent[]
local function meters(info)
  local events = {}
  for name, minutes in pairs(WINDOWS) do
    local window = (info.unifiedWindows or {})[name]
    if window and window.utilization and window.resetsAt then
      events[#events + 1] =
        { type = "meter", minutes = minutes, used = window.utilization * 100, resets_at = window.resetsAt }
    end
  end
  return events
end

---@param record table
---@param memo table
---@return swarm.AgentEvent[]
local function conclusion(record, memo)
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
    -- A burst limit also gives a 429, and a `rate_limit_event` that says "rejected".
    local spent = record.api_error == "usage_limit_reached"
    events[2] = {
      type = "failed",
      message = record.result or table.concat(record.errors or { record.subtype }, "\n"),
      setback = spent and "quota" or SETBACKS[record.api_error_status],
      resets_at = spent and memo.resets_at or nil,
    }
  end
  return events
end

---@param line string
---@param memo table
---@return swarm.AgentEvent[]?
local function parse(line, memo)
  local record = json.decode(line)
  if type(record) ~= "table" then
    return nil
  elseif record.type == "system" and record.subtype == "init" then
    return { { type = "session", id = record.session_id }, { type = "model", name = record.model } }
  elseif record.type == "system" and record.subtype == "api_retry" then
    return { { type = "activity", text = "retrying after " .. tostring(record.error) } }
  elseif record.type == "rate_limit_event" then
    memo.resets_at = record.rate_limit_info.resetsAt
    return meters(record.rate_limit_info)
  elseif record.type == "assistant" then
    local events = {}
    for _, block in ipairs(record.message.content) do
      events[#events + 1] = activity(block) and { type = "activity", text = activity(block) }
    end
    return events
  elseif record.type == "result" then
    return conclusion(record, memo)
  end
end

---@type swarm.Connector
return {
  command = { "claude" },
  family = "anthropic",
  tier = 3,
  hosts = { "api.anthropic.com", "console.anthropic.com", "claude.ai", "claude.com", "platform.claude.com" },
  env = { "ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR" },
  -- A gateway's address goes with its key, or the login would be sent there.
  keys = { "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS" },
  state = function(env)
    return { env.CLAUDE_CONFIG_DIR or "~/.claude" }
  end,
  settings = { "settings.json", "CLAUDE.md", "agents/", "commands/", "hooks/", "plugins/", "rules/", "skills/" },
  private = { "~/.claude.json" },
  controls = { "tools", "model", "effort", "session" },
  instructions = { "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md" },
  cumulative = { "cost" },
  signatures = { auth = { "not logged in" }, quota = { "credit balance is too low" }, error = { "API Error:" } },
  probes = {
    version = { args = { "--version" } },
    help = { args = { "--help" } },
    auth = { args = { "auth", "status", "--json" } },
    models = {
      args = { "--settings", '{"disableAllHooks":true}', table.unpack(HEADLESS) },
      stdin = '{"type":"control_request","request_id":"1","request":{"subtype":"initialize"}}\n'
        .. '{"type":"control_request","request_id":"2","request":{"subtype":"get_settings"}}\n',
    },
  },
  inspect = inspect,
  launch = launch,
  parse = parse,
  register = function(server, env)
    return {
      file = (env.CLAUDE_CONFIG_DIR or env.HOME) .. "/.claude.json",
      key = { "mcpServers", "swarm" },
      value = { type = "stdio", command = server.program, args = server.args },
      skills = (env.CLAUDE_CONFIG_DIR or env.HOME .. "/.claude") .. "/skills",
    }
  end,
  history = function(session)
    return "projects/*/" .. session .. ".jsonl"
  end,
}
