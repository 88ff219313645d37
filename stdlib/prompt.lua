-- Builds prompts, and keeps them to a size.

local prompt = {}

--- Replaces each `{{name}}`. A name with no value is an error, and a value is never searched for more names.
---@param template string
---@param values table<string, any> A plain table is written as JSON.
---@return string
function prompt.fill(template, values)
  local filled = template:gsub("{{%s*([%a_][%w_]*)%s*}}", function(name)
    local value = values[name]
    if value == nil then
      error { kind = "invalid", message = ("the template needs `%s`, which is nil"):format(name) }
    end
    local is_data = type(value) == "table" and not (getmetatable(value) or {}).__tostring
    return is_data and swarm.json.encode(value) or tostring(value)
  end)
  return filled
end

--- One item a line, each after a dash.
---@param items any[]
---@return string
function prompt.list(items)
  local lines = {}
  for index, item in ipairs(items) do
    lines[index] = "- " .. tostring(item)
  end
  return table.concat(lines, "\n")
end

---@param text string
---@return string
local function as_utf8(text)
  local parts, from = {}, 1
  local _, bad = utf8.len(text)
  while bad do
    parts[#parts + 1], from = text:sub(from, bad - 1), bad + 1
    _, bad = utf8.len(text, from)
  end
  parts[#parts + 1] = text:sub(from)
  return table.concat(parts, "?")
end

--- At most `bytes` of valid UTF-8. It keeps the start and more of the end, where tools put the cause and the summary.
---@param text string
---@param bytes integer
---@return string
function prompt.clip(text, bytes)
  local gap = "\n[... cut ...]\n"
  if #text <= bytes or bytes <= #gap then
    return as_utf8(text:sub(1, math.max(bytes, 0)))
  end
  local head = (bytes - #gap) // 4
  return as_utf8(text:sub(1, head) .. gap .. text:sub(head + #gap - bytes))
end

return prompt
