-- OpenCode, through `opencode run --format json`.

local FLAGS = { "--agent", "--dir", "--format", "--session", "--title", "--variant" }
local SETBACKS = { [401] = "auth", [403] = "auth", [402] = "quota", [429] = "rate", [503] = "rate", [529] = "rate" }
local FAMILIES = { claude = "anthropic", gpt = "openai", gemini = "google", gemma = "google", grok = "xai" }
-- By the last of these words in a model's name. Any other model is tier 1 until the config says otherwise.
-- stylua: ignore
local TIERS = {
  fable = 3, opus = 3, astra = 3, pro = 3,
  sonnet = 2, sol = 2, terra = 2, gpt = 2, codex = 2, flash = 2, grok = 2,
  luna = 1, mini = 1, nano = 1, lite = 1, oss = 1,
}
-- It asks again at once, and for ever, when a stream ends early.
local MOST_BROKEN_STEPS = 3

---@param name string
---@param about table
---@return swarm.Model
local function model(name, about)
  local tier, family, cost = 1, nil, about.cost or {}
  for word in about.id:lower():gmatch("%a+") do
    tier, family = TIERS[word] or tier, family or FAMILIES[word]
  end
  return {
    name = name,
    tier = tier,
    family = family or about.id:match("(%a+)[^/]*$"),
    -- The makers of the free models in its own service may train on what they are sent.
    retains_data = about.providerID == "opencode" and cost.input == 0 or name:find("[-:]free$") ~= nil,
  }
end

---@param outputs table<string, swarm.ProbeOutput>
---@return swarm.Model[]
local function models(outputs)
  -- It cannot list them under Landlock, where a probe may not write its log.
  if outputs.models.code ~= 0 then
    return { { name = "unknown", tier = 1, default = true, retains_data = true } }
  end
  local found, released, usual = {}, {}, (json.decode(outputs.config.stdout) or {}).model
  for name, text in outputs.models.stdout:gmatch("(%S+)\n({\n.-\n})") do
    local about = json.decode(text)
    if about and about.capabilities.toolcall then
      found[#found + 1], released[name] = model(name, about), about.release_date or ""
    end
  end
  table.sort(found, function(a, b)
    return a.tier .. released[a.name] .. a.name > b.tier .. released[b.name] .. b.name
  end)
  for _, entry in ipairs(found) do
    -- With none configured it may run any, so the worst is assumed.
    usual = usual or entry.retains_data and entry.name
    entry.default = entry.name == usual
  end
  return found
end

---@param outputs table<string, swarm.ProbeOutput>
---@return swarm.Inventory
local function inspect(outputs)
  local missing, found = {}, models(outputs)
  for _, flag in ipairs(FLAGS) do
    missing[#missing + 1] = not (outputs.help.stdout .. outputs.help.stderr):find(flag, 1, true) and flag or nil
  end
  -- It lists only the models of providers that it can use.
  return {
    version = outputs.version.stdout:match("^%d%S*"),
    missing = missing,
    signed_in = outputs.models.code == 0 and #found > 0 or nil,
    models = found,
  }
end

--- By default it may write and run anything. Later rules win, and `*` sorts first.
---@param call swarm.ConnectorCall
---@return table
local function permissions(call)
  local wanted, rules = call.tools or {}, { ["*"] = "deny" }
  local function lists(names, name)
    -- One permission covers all three editing tools.
    local words = (" " .. table.concat(names or {}, " ") .. " "):gsub("write", "edit"):gsub("apply_patch", "edit")
    return words:find(" " .. name .. " ", 1, true)
  end
  for name in (call.writable and "read glob grep edit bash" or "read glob grep"):gmatch("%S+") do
    rules[name] = (not wanted.allow or lists(wanted.allow, name)) and not lists(wanted.deny, name) and "allow" or nil
  end
  rules.external_directory = call.writable and "allow" or { [call.workspace .. "/*"] = "allow" }
  return rules
end

---@param call swarm.ConnectorCall
---@return swarm.Launch
local function launch(call)
  local name = call.model
  local config = {
    agent = { swarm = { mode = "primary", permission = permissions(call) } },
    instructions = call.instructions and { call.temp .. "/instructions.md" },
    -- Formatters and language servers are programs that a repository chooses.
    formatter = false,
    lsp = false,
    snapshot = false,
    autoupdate = false,
    share = "disabled",
  }
  if call.base_url then
    assert(name, "a pool with `base_url` needs `model`")
    local options = { baseURL = call.base_url, apiKey = "{env:OPENCODE_API_KEY}" }
    config.provider =
      { swarm = { npm = "@ai-sdk/openai-compatible", options = options, models = { [name] = { name = name } } } }
    config.enabled_providers, name = { "swarm" }, "swarm/" .. name
  end
  -- It trusts `$PWD` unless given `--dir`, and without `--title` it pays for a call to name the session.
  local args = { "--agent=swarm", "--title=swarm", "--dir=" .. call.cwd }
  args[#args + 1] = name and "--model=" .. name
  -- The session is a new copy. Its own `--fork` never ends if it starts in another folder than its parent did.
  args[#args + 1] = call.session and "--session=" .. call.session
  args[#args + 1] = call.effort and "--variant=" .. call.effort
  return {
    args = args,
    files = { ["instructions.md"] = call.instructions },
    env = {
      OPENCODE_CONFIG_CONTENT = json.encode(config),
      OPENCODE_DISABLE_PROJECT_CONFIG = "true",
      OPENCODE_API_KEY = call.base_url and "none",
    },
  }
end

---@param failure table
---@return swarm.AgentEvent
local function failed(failure)
  local data = failure.data or {}
  local body = data.responseBody or ""
  local spent = body:find("usage_limit_reached") or body:find("UsageLimitError") or body:find("insufficient_quota")
  return {
    type = "failed",
    message = data.message or failure.name,
    setback = spent and "quota" or failure.name == "ProviderAuthError" and "auth" or SETBACKS[data.statusCode],
    resets_at = spent and tonumber(body:match('"resets_at":%s*(%d+)')),
  }
end

---@param step table
---@param memo table
---@return swarm.AgentEvent[]
local function step_finished(step, memo)
  local tokens = step.tokens
  memo.reason, memo.broken = step.reason, step.reason == "unknown" and (memo.broken or 0) + 1 or 0
  memo.failed = memo.failed or memo.broken == MOST_BROKEN_STEPS
  return {
    {
      type = "usage",
      input = tokens.input,
      cache_read = tokens.cache.read,
      cache_write = tokens.cache.write,
      output = tokens.output + tokens.reasoning,
      cost = step.cost,
    },
    memo.broken == MOST_BROKEN_STEPS and { type = "failed", message = "the model's stream keeps ending early" } or nil,
  }
end

---@param line string
---@param memo table
---@return swarm.AgentEvent[]?
local function parse(line, memo)
  local record = json.decode(line)
  if type(record) ~= "table" then
    return nil
  elseif record.type == "step_start" then
    memo.reason = nil
    -- Words before a tool call are not the answer.
    return { { type = "session", id = record.sessionID }, { type = "answer", text = "" } }
  elseif record.type == "text" then
    return { { type = "activity", text = record.part.text }, { type = "answer", text = record.part.text } }
  elseif record.type == "tool_use" then
    return { { type = "activity", text = record.part.tool .. " " .. (record.part.state.title or "") } }
  elseif record.type == "step_finish" then
    return step_finished(record.part, memo)
  elseif record.type == "error" then
    memo.failed = true
    return { failed(record.error) }
  end
end

---@type swarm.Connector
return {
  command = { "opencode", "run", "--format", "json" },
  -- It runs the models of many makers, so one that is not known earns no more.
  tier = 1,
  env = { "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME" },
  -- It imports the plugins that these hold or name, whatever flags it gets.
  hides = { ".opencode", "opencode.json", "opencode.jsonc" },
  state = function(env)
    return {
      (env.XDG_CONFIG_HOME or "~/.config") .. "/opencode",
      (env.XDG_DATA_HOME or "~/.local/share") .. "/opencode",
      (env.XDG_STATE_HOME or "~/.local/state") .. "/opencode",
    }
  end,
  -- stylua: ignore
  settings = {
    "opencode.json", "opencode.jsonc", "config.json",
    "agent/", "agents/", "command/", "commands/", "plugin/", "plugins/", "skills/", "tool/", "tools/",
  },
  controls = { "tools", "model", "effort", "session" },
  instructions = { "AGENTS.md", "CLAUDE.md" },
  -- Calls that start together race to create its database.
  signatures = { rate = { "database is locked", "failed query" } },
  probes = {
    version = { args = { "--version" } },
    help = { args = { "run", "--help" } },
    config = { args = { "debug", "config", "--pure" } },
    models = { args = { "models", "--verbose", "--pure" } },
  },
  inspect = inspect,
  launch = launch,
  parse = parse,
  register = function(server, env)
    local home = (env.XDG_CONFIG_HOME or env.HOME .. "/.config") .. "/opencode"
    return {
      file = home .. "/opencode.json",
      key = { "mcp", "swarm" },
      value = { type = "local", command = { server.program, table.unpack(server.args) } },
      skills = home .. "/skills",
    }
  end,
  finish = function(memo)
    return memo.reason == "stop" and not memo.failed and { { type = "done" } } or nil
  end,
}
