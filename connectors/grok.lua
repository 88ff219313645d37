-- Grok Build, through `grok --output-format streaming-messages-json`.

local READING = "read_file list_dir grep"
-- It has no shell. Short of a bypass, no rule allows `sed -i` or a redirection, and a refusal ends the whole turn.
local WRITING = READING .. " search_replace write"
-- stylua: ignore
local FLAGS = {
  "streaming-messages-json", "--prompt-file", "--verbatim", "--tools", "--disallowed-tools", "--disable-web-search",
  "--permission-mode", "--allow", "--fork-session", "--reasoning-effort",
}
-- Work that it would do beside the call, and other programs' hooks and MCP servers, which it would take up.
-- stylua: ignore
local OFF = {
  "GROK_MEMORY", "GROK_SESSION_RECAP", "GROK_TITLE_REFRESH", "GROK_TURN_SUMMARY", "GROK_TURN_TRANSIENT_RETRY",
  "GROK_CLAUDE_HOOKS_ENABLED", "GROK_CLAUDE_MCPS_ENABLED", "GROK_CURSOR_HOOKS_ENABLED", "GROK_CURSOR_MCPS_ENABLED",
}

---@param outputs table<string, swarm.ProbeOutput>
---@param env table<string, string>
---@return swarm.Inventory
local function inspect(outputs, env)
  local missing, models, listing = {}, {}, outputs.models.stdout
  for _, flag in ipairs(FLAGS) do
    missing[#missing + 1] = not outputs.help.stdout:find(flag, 1, true) and flag or nil
  end
  for mark, name in listing:gmatch("\n  ([*-]) (%S+)") do
    local tier = name:find("^grok%-[4-9][%d.]*$") and 3 or name:find("^grok%-") and 2 or 1
    models[#models + 1] = { name = name, tier = tier, default = mark == "*" }
  end
  local login = listing:find("You are logged in", 1, true) ~= nil
  return {
    version = outputs.version.stdout:match("^grok (%d%S*)"),
    missing = missing,
    login = login,
    signed_in = env.XAI_API_KEY ~= nil or not listing:find("not authenticated", 1, true),
    models = models,
  }
end

--- An empty `--tools` would leave every tool on, so a call's `tools` narrow by taking away.
---@param call swarm.ConnectorCall
---@return string
local function removed_tools(call)
  local removed = { "search_tool", "use_tool", "Agent" }
  for name in WRITING:gmatch("%S+") do
    -- It will not start with `search_replace` and no way to read.
    local is_on = call.allows(name) and (name ~= "search_replace" or call.allows("read_file"))
    removed[#removed + 1] = not is_on and name or nil
  end
  return table.concat(removed, ",")
end

--- Even with `--verbatim`, it runs a leading `/command` and attaches any `@path`.
---@param call swarm.ConnectorCall
---@return string
local function inert_prompt(call)
  local text = call.preamble .. call.prompt
  local escaped, count = text:gsub("@", "@\\")
  if count > 0 then
    return "Each at sign below has had one backslash put after it. Read the text without those.\n\n" .. escaped
  end
  return text:find("^%s*[%w<]") and text or "The request:\n" .. text
end

---@param call swarm.ConnectorCall
---@return swarm.Launch
local function launch(call)
  local args = { "--verbatim", "--disable-web-search", "--permission-mode=dontAsk" }
  local function option(name, value)
    args[#args + 1] = value and name .. "=" .. value or nil
  end
  option("--prompt-file", call.temp .. "/prompt.txt")
  option("--tools", ((call.writable and WRITING or READING):gsub(" ", ",")))
  option("--disallowed-tools", removed_tools(call))
  option("--allow", call.writable and "Edit")
  option("--allow", call.writable and "Write")
  option("--model", call.model)
  option("--reasoning-effort", call.effort)
  option("--resume", call.session)
  args[#args + 1] = call.session and "--fork-session"
  local env = {
    GROK_DISABLE_AUTOUPDATER = "1",
    GROK_MAX_RETRIES = "2",
    GROK_MODELS_BASE_URL = call.base_url,
    XAI_API_KEY = call.base_url and "none",
    -- With no login to find, it has none to send to that server.
    GROK_AUTH_PATH = call.base_url and call.temp .. "/auth.json",
  }
  for _, name in ipairs(OFF) do
    env[name] = "0"
  end
  return { args = args, stdin = "", files = { ["prompt.txt"] = inert_prompt(call) }, env = env }
end

---@param record table
---@return swarm.AgentEvent[]
local function conclusion(record)
  local usage, cost, events = record.usage or {}, record.total_cost_usd or 0, {}
  -- It prints 0 for what it does not know.
  if (usage.input_tokens or 0) + (usage.output_tokens or 0) > 0 then
    events[1] = {
      type = "usage",
      input = usage.input_tokens,
      cache_read = usage.cache_read_input_tokens,
      cache_write = usage.cache_creation_input_tokens,
      output = usage.output_tokens,
      cost = cost > 0 and cost or nil,
    }
  end
  events[#events + 1] = { type = "answer", text = record.result or "" }
  -- It exits 0 when a refused tool has ended the turn.
  local why = record.errors and table.concat(record.errors, "\n") or "it stopped: " .. tostring(record.stop_reason)
  events[#events + 1] = record.is_error == false and record.stop_reason == "end_turn" and { type = "done" }
    or { type = "failed", message = why }
  return events
end

---@param line string
---@return swarm.AgentEvent[]?
local function parse(line)
  local record = json.decode(line)
  if type(record) ~= "table" then
    return nil
  elseif record.type == "system" and record.subtype == "init" and record.session_id ~= "" then
    return { { type = "session", id = record.session_id }, { type = "model", name = record.model } }
  elseif record.type == "assistant" then
    local events = {}
    for _, block in ipairs(record.message.content) do
      local input = block.input or {}
      local subject = tostring(input.file_path or input.target_file or input.pattern or "")
      local text = block.type == "tool_use" and block.name .. " " .. subject or block.text
      events[#events + 1] = text and { type = "activity", text = text }
    end
    return events
  elseif record.type == "result" then
    return conclusion(record)
  end
end

---@type swarm.Connector
return {
  command = { "grok", "--output-format", "streaming-messages-json" },
  family = "xai",
  tier = 3,
  hosts = { "api.x.ai", "*.x.ai", "grok.com", "*.grok.com" },
  env = { "GROK_HOME" },
  keys = { "XAI_API_KEY" },
  -- In a folder that the user has trusted, it runs what these name.
  hides = { ".grok", ".claude", ".cursor", ".mcp.json", ".envrc" },
  state = function(env)
    return { env.GROK_HOME or "~/.grok" }
  end,
  settings = { "config.toml", "trusted_folders.toml", "agents/", "bin/", "hooks/", "plugins/", "rules/", "skills/" },
  controls = { "tools", "model", "effort", "session" },
  instructions = { "AGENTS.md", "CLAUDE.md" },
  signatures = {
    auth = { "not signed in", "unauthorized (401)", "status 401", "incorrect api key" },
    -- stylua: ignore
    quota = {
      "status 402", "usage limit", "weekly limit", "spending limit", "out of credits", "usage balance exhausted",
      "free-usage-exhausted",
    },
    -- After a 429 it prints the server's words, and not the status.
    rate = { "rate limit", "rate_limit", "too many requests", "status 503", "status 529" },
  },
  probes = { version = { args = { "--version" } }, help = { args = { "--help" } }, models = { args = { "models" } } },
  inspect = inspect,
  launch = launch,
  parse = parse,
  history = function(session)
    return "sessions/*/" .. session .. "/chat_history.jsonl"
  end,
}
