-- Codex, through `codex exec --json`.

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

---@param call swarm.ConnectorCall
---@return swarm.Launch
local function launch(call)
  -- Under Landlock its own sandbox cannot start, and every command then fails without a trace in the stream.
  local sandbox = not call.can_sandbox and "danger-full-access" or call.writable and "workspace-write" or "read-only"
  local args = { "-s", sandbox, "-c", distrust(call.cwd) }
  if call.writable and call.cwd ~= call.workspace then
    table.move({ "--add-dir", call.workspace }, 1, 2, #args + 1, args)
  end
  args[#args + 1] = "-"
  return { args = args }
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
  env = { "CODEX_API_KEY", "CODEX_HOME" },
  state = function(env)
    return { env.CODEX_HOME or "~/.codex" }
  end,
  settings = { "config.toml", "AGENTS.md", "prompts/", "rules/" },
  sandbox = true,
  signatures = {
    auth = { "401 unauthorized", "not logged in", "missing environment variable" },
    quota = { "hit your usage limit" },
    rate = { "429 too many requests" },
  },
  launch = launch,
  parse = parse,
}
