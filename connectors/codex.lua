-- Codex, through `codex exec --json`.

local FLAGS = { "--add-dir", "--disable", "--json", "--output-schema", "--sandbox", "--skip-git-repo-check", "fork" }
local TIERS = { astra = 3, sol = 2, terra = 2, luna = 1, mini = 1, nano = 1 }
local STRICT_KEYWORDS = " type description title enum items properties required additionalProperties "

---@param catalog table
---@return swarm.Model[]
local function models(catalog)
  local listed, found = catalog.models or {}, {}
  table.sort(listed, function(a, b)
    return a.priority < b.priority
  end)
  for _, model in ipairs(listed) do
    if model.visibility == "list" then
      found[#found + 1] = { name = model.slug, tier = TIERS[model.slug:match("%a+$")] or 2, default = #found == 0 }
    end
  end
  return found
end

---@param outputs table<string, swarm.ProbeOutput>
---@param env table<string, string>
---@return swarm.Inventory
local function inspect(outputs, env)
  local missing, login = {}, outputs.auth.code == 0
  for _, flag in ipairs(FLAGS) do
    missing[#missing + 1] = not outputs.help.stdout:find(flag, 1, true) and flag or nil
  end
  return {
    version = outputs.version.stdout:match("^codex%-cli (%S+)"),
    missing = missing,
    login = login,
    -- A provider in its own config may need no login, and only a call can tell.
    signed_in = (login or env.CODEX_API_KEY ~= nil) or nil,
    models = models(json.decode(outputs.models.stdout) or {}),
  }
end

--- Closes the objects of `schema`, and tells whether it is then one that the API's strict mode takes.
---@param schema any
---@return boolean
local function make_strict(schema)
  if type(schema) ~= "table" or type(schema.type) ~= "string" then
    return false
  end
  for keyword in pairs(schema) do
    if not STRICT_KEYWORDS:find(" " .. keyword .. " ", 1, true) then
      return false
    end
  end
  if schema.type ~= "object" then
    return schema.type ~= "array" or make_strict(schema.items)
  end
  local required, count = {}, 0
  for _, name in ipairs(schema.required or {}) do
    required[name] = true
  end
  for name, property in pairs(schema.properties or {}) do
    count = count + 1
    if not (required[name] and make_strict(property)) then
      return false
    end
  end
  local wants_more = schema.additionalProperties
  schema.additionalProperties = false
  return count > 0 and count == #schema.required and not wants_more
end

--- A project that the user once trusted would have its hooks and MCP servers run, outside Codex's sandbox.
---@param cwd string
---@return string
local function distrust(cwd)
  local folders, folder = {}, ""
  for name in cwd:gmatch("/[^/]+") do
    folder = folder .. name
    folders[#folders + 1] = json.encode(folder) .. '={trust_level="untrusted"}'
  end
  return "projects={" .. table.concat(folders, ",") .. "}"
end

---@param url string
---@return string
local function provider(url)
  local fields = 'name="swarm",env_key="CODEX_API_KEY",request_max_retries=1,stream_max_retries=2'
  return ("model_providers.swarm={%s,base_url=%s}"):format(fields, json.encode(url))
end

---@param call swarm.ConnectorCall
---@return swarm.Launch
local function launch(call)
  local args = {}
  local function option(name, value)
    args[#args + 1] = value and name .. "=" .. value or nil
  end
  local strict = call.schema and call.schema.type == "object" and make_strict(call.schema) or nil
  -- Under Landlock its own sandbox cannot start, and every command then fails without a trace in the stream.
  option(
    "--sandbox",
    not call.can_sandbox and "danger-full-access" or call.writable and "workspace-write" or "read-only"
  )
  -- swarm decides what they reach. Codex would let its commands reach nothing, not even a registry.
  option("--config", call.can_sandbox and call.writable and "sandbox_workspace_write.network_access=true")
  option("--add-dir", call.writable and call.cwd ~= call.workspace and call.workspace)
  option("--model", call.model)
  option("--output-schema", strict and call.temp .. "/schema.json")
  option("--config", distrust(call.cwd))
  option("--config", call.effort and "model_reasoning_effort=" .. call.effort)
  option("--config", call.base_url and "model_provider=swarm")
  option("--config", call.base_url and provider(call.base_url))
  if call.session then
    table.move({ "fork", call.session }, 1, 2, #args + 1, args)
  end
  args[#args + 1] = "-"
  return {
    args = args,
    stdin = call.preamble .. call.prompt,
    files = { ["schema.json"] = strict and json.encode(call.schema) },
    env = { CODEX_API_KEY = call.base_url and "none" },
  }
end

---@param line string
---@return swarm.AgentEvent[]?
local function meters(line)
  local record = line:find('"rate_limits"', 1, true) and json.decode(line)
  local limits, events = record and record.payload and record.payload.rate_limits or {}, {}
  for _, name in ipairs { "primary", "secondary" } do
    local window = limits[name]
    if window and window.window_minutes and window.resets_at then
      events[#events + 1] =
        { type = "meter", minutes = window.window_minutes, used = window.used_percent, resets_at = window.resets_at }
    end
  end
  return events
end

---@param item table
---@return string?
local function activity(item)
  if item.type == "file_change" then
    return "edit " .. (item.changes[1] and item.changes[1].path or "")
  end
  return item.command or item.tool or item.text
end

---@param line string
---@return swarm.AgentEvent[]?
local function parse(line)
  local record = json.decode(line)
  if type(record) ~= "table" then
    return nil
  elseif record.type == "thread.started" then
    return { { type = "session", id = record.thread_id } }
  elseif record.type == "item.started" and activity(record.item) then
    return { { type = "activity", text = activity(record.item) } }
  elseif record.type == "item.completed" and record.item.type == "agent_message" then
    return { { type = "activity", text = record.item.text }, { type = "answer", text = record.item.text } }
  elseif record.type == "error" then
    -- These include warnings and retry notices; only `turn.failed` ends a turn.
    return { { type = "activity", text = record.message } }
  elseif record.type == "turn.failed" then
    return { { type = "failed", message = record.error.message } }
  elseif record.type == "turn.completed" then
    local usage = record.usage or {}
    local cached, written = usage.cached_input_tokens or 0, usage.cache_write_input_tokens or 0
    local input = usage.input_tokens and math.max(usage.input_tokens - cached - written, 0)
    return {
      { type = "usage", input = input, cache_read = cached, cache_write = written, output = usage.output_tokens },
      { type = "done" },
    }
  end
end

---@type swarm.Connector
return {
  -- stylua: ignore
  command = {
    "codex", "exec", "--json", "--skip-git-repo-check", "-c", "approval_policy=never",
    -- Without these it exits five seconds late when offline, and retries a dead endpoint for ever.
    "-c", "analytics.enabled=false", "--disable", "unbounded_connection_retries",
  },
  family = "openai",
  tier = 3,
  hosts = { "api.openai.com", "auth.openai.com", "chatgpt.com", "*.chatgpt.com" },
  env = { "CODEX_HOME" },
  keys = { "CODEX_API_KEY" },
  state = function(env)
    return { env.CODEX_HOME or "~/.codex" }
  end,
  settings = { "config.toml", "hooks.json", ".env", "AGENTS.md", "prompts/", "rules/", "skills/" },
  sandbox = true,
  controls = { "model", "effort", "session" },
  -- It does not read these in an untrusted project.
  instructions = { "AGENTS.md", "AGENTS.override.md" },
  cumulative = { "input", "cache_read", "cache_write", "output" },
  signatures = {
    auth = { "401 unauthorized", "not logged in", "missing environment variable", "sign in again" },
    quota = { "hit your usage limit", "quota exceeded" },
    rate = { "429 too many requests", "503 service unavailable" },
    error = { "stream disconnected before completion", "unexpected status " },
  },
  probes = {
    version = { args = { "--version" } },
    help = { args = { "exec", "--help" } },
    auth = { args = { "login", "status" } },
    models = { args = { "debug", "models" } },
  },
  inspect = inspect,
  launch = launch,
  parse = parse,
  register = function(server, env)
    local home = env.CODEX_HOME or env.HOME .. "/.codex"
    return {
      file = home .. "/config.toml",
      key = { "mcp_servers", "swarm" },
      value = { command = server.program, args = server.args, env_vars = server.env },
      skills = home .. "/skills",
    }
  end,
  history = function(session)
    return "sessions/*/*/*/rollout-*-" .. session .. ".jsonl"
  end,
  meters = meters,
}
