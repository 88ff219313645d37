-- Gemini CLI, through `gemini --output-format stream-json`.

local READING = "read_file list_directory glob grep_search"
local WRITING = READING .. " write_file replace run_shell_command"
-- It cuts off a longer prompt, and goes on.
local LONGEST_PROMPT = 8 << 20
-- It exits without flushing, which loses the end of a long stream. Its own commands do not inherit this.
local BLOCKING_STDOUT = "data:text/javascript,process.stdout._handle.setBlocking(true);process.env.NODE_OPTIONS=''"

---@param name string
---@return 1|2|3
local function tier(name)
  return name:find("lite") and 1 or name:find("pro") and 3 or name:find("flash") and 2 or 1
end

---@param outputs table<string, swarm.ProbeOutput>
---@param env table<string, string>
---@return swarm.Inventory
local function inspect(outputs, env)
  local models = { { name = "pro", tier = 3, default = true }, { name = "flash", tier = 2 } }
  models[3] = { name = "flash-lite", tier = 1 }
  for name in outputs.models.stdout:gmatch('"modelId": "(gemini[^"]+)"') do
    models[#models + 1] = { name = name, tier = tier(name) }
  end
  -- With no prompt it exits 42 once signed in. A login that it cannot check offline shows only in its log.
  local log = outputs.auth.stdout .. outputs.auth.stderr
  local login = outputs.auth.code == 42 or log:find("Cached credentials are not valid", 1, true) ~= nil
  return {
    version = outputs.version.stdout:match("^%d%S*"),
    missing = { log:match("Unknown arguments?: ([^\n]+)") },
    login = login,
    signed_in = login or (env.GEMINI_API_KEY or env.GOOGLE_API_KEY) ~= nil,
    models = models,
  }
end

--- No approval mode is read-only, since the model can leave plan mode by itself. So all else is denied.
---@param call swarm.ConnectorCall
---@return string
local function policy(call)
  local rules = { '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 998\n' }
  for name in (call.writable and WRITING or READING):gmatch("%S+") do
    if call.allows(name) then
      local rule = '[[rule]]\ntoolName = "%s"\ndecision = "allow"\npriority = 999\nallowRedirection = true\n'
      rules[#rules + 1] = rule:format(name)
    end
  end
  return table.concat(rules)
end

--- It runs a leading `/command` and inlines any `@path`, and no flag stops that.
---@param call swarm.ConnectorCall
---@return string
local function inert_prompt(call)
  local text = call.preamble .. call.prompt
  local escaped, count = text:gsub("@", "\\@")
  if count > 0 then
    text = "Each at sign below has had one backslash put before it. Read the text without those.\n\n" .. escaped
  elseif text:find("^%s*/") then
    text = "The request:\n" .. text
  end
  assert(#text <= LONGEST_PROMPT, "the prompt is over Gemini CLI's limit of 8 MiB")
  return text
end

---@param call swarm.ConnectorCall
---@return swarm.Launch
local function launch(call)
  local args = {
    -- With no model named, it pays for extra calls to choose one.
    "--model=" .. (call.model or "pro"),
    "--approval-mode=" .. (call.writable and "auto_edit" or "default"),
    "--policy=" .. call.temp .. "/policy.toml",
  }
  args[#args + 1] = call.cwd ~= call.workspace and "--include-directories=" .. call.workspace or nil
  -- An import gets a new id, so it serves as a fork.
  args[#args + 1] = call.session_file and "--session-file=" .. call.session_file
  return {
    args = args,
    stdin = inert_prompt(call),
    files = { ["policy.toml"] = policy(call) },
    env = {
      -- It reads settings before `--skip-trust`, so these keep out a repository's hooks and MCP servers.
      GEMINI_CLI_TRUST_WORKSPACE = "false",
      GEMINI_CLI_NO_RELAUNCH = "true",
      NO_BROWSER = "true",
      NODE_OPTIONS = "--import=" .. BLOCKING_STDOUT,
      GEMINI_CLI_AUTH_OVERRIDE = call.base_url and "gemini-api-key",
      GEMINI_API_KEY = call.base_url and "none",
      -- It fills unset variables from a repository's `.env`, which must not say where credentials go or what runs.
      GOOGLE_GEMINI_BASE_URL = call.base_url or "",
      GOOGLE_VERTEX_BASE_URL = "",
      CODE_ASSIST_ENDPOINT = "",
      GEMINI_SANDBOX = "false",
      GEMINI_SYSTEM_MD = "false",
    },
  }
end

---@param record table
---@param memo table
---@return swarm.AgentEvent[]
local function conclusion(record, memo)
  local stats = record.stats or {}
  -- Thinking is billed as output, and is counted only in the total.
  local output = stats.total_tokens and math.max(stats.total_tokens - stats.input_tokens, stats.output_tokens)
  return {
    { type = "usage", input = stats.input, cache_read = stats.cached, output = output },
    { type = "answer", text = table.concat(memo.pieces or {}) },
    -- It exits 0 after a broken stream.
    record.status == "success" and { type = "done" }
      or { type = "failed", message = record.error and record.error.message or memo.error or "it gave no reason" },
  }
end

---@param line string
---@param memo table
---@return swarm.AgentEvent[]?
local function parse(line, memo)
  local record = json.decode(line)
  if type(record) ~= "table" then
    return nil
  elseif record.type == "init" then
    return { { type = "session", id = record.session_id }, { type = "model", name = record.model } }
  elseif record.type == "message" and record.role == "assistant" then
    memo.pieces = memo.pieces or {}
    table.insert(memo.pieces, record.content)
    return { { type = "activity", text = record.content } }
  elseif record.type == "tool_use" then
    local input = record.parameters or {}
    memo.pieces = nil
    local subject = tostring(input.command or input.file_path or input.pattern or "")
    return { { type = "activity", text = record.tool_name .. " " .. subject } }
  elseif record.type == "error" then
    memo.error = record.message
    return { { type = "activity", text = record.message } }
  elseif record.type == "result" then
    return conclusion(record, memo)
  end
end

---@type swarm.Connector
return {
  command = { "gemini", "--output-format", "stream-json", "--skip-trust" },
  family = "google",
  tier = 3,
  -- Not all of `googleapis.com`, where anyone can have a bucket.
  hosts = {
    "generativelanguage.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "aiplatform.googleapis.com",
    "*-aiplatform.googleapis.com",
    "oauth2.googleapis.com",
    "www.googleapis.com",
  },
  env = { "GEMINI_CLI_HOME", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_USE_*" },
  keys = { "GEMINI_API_KEY", "GOOGLE_API_KEY" },
  hides = { ".gemini" },
  state = function(env)
    return { (env.GEMINI_CLI_HOME or "~") .. "/.gemini" }
  end,
  -- stylua: ignore
  settings = {
    "settings.json", "trustedFolders.json", "GEMINI.md", "agents/", "commands/", "extensions/", "policies/", "skills/",
  },
  controls = { "tools", "model", "session" },
  instructions = { "AGENTS.md" },
  signatures = {
    -- stylua: ignore
    auth = {
      "unauthenticated", "invalid authentication credentials", "api key not valid", "api key expired",
      "must specify the gemini_api_key", "please set an auth method", "manual authorization is required",
    },
    quota = { "exhausted your daily quota", "exhausted your capacity" },
    rate = { "resource_exhausted", "please wait and try again later", "model is overloaded" },
    error = { "[API Error:" },
  },
  probes = {
    version = { args = { "--version" } },
    auth = { args = { "--debug", "--skip-trust", "--policy=.", "--include-directories=.", "--extensions=none" } },
    models = { args = { "models", "--output-format", "json" } },
  },
  inspect = inspect,
  launch = launch,
  parse = parse,
  register = function(server, env)
    local home = (env.GEMINI_CLI_HOME or env.HOME) .. "/.gemini"
    return {
      file = home .. "/settings.json",
      key = { "mcpServers", "swarm" },
      value = { command = server.program, args = server.args },
      skills = home .. "/skills",
    }
  end,
  history = function(session)
    return "tmp/*/chats/session-*-" .. session:sub(1, 8) .. ".jsonl"
  end,
}
