-- Builds prompts, and keeps them to a size.

local expect = require("std.options").expect

local prompt = {}

---@param value any
---@return string
local function as_text(value)
  local is_data = type(value) == "table" and not (getmetatable(value) or {}).__tostring
  return is_data and swarm.json.encode(value) or tostring(value)
end

--- Replaces each `{{name}}`. A name with no value is an error, and a value is never searched for more names.
---@param template string
---@param values? table<string, any> A plain table is written as JSON.
---@return string
function prompt.fill(template, values)
  expect("prompt.fill", "template", template, "string")
  expect("prompt.fill", "values", values, "table?")
  values = values or {}
  local filled, count = template:gsub("{{%s*([%a_][%w_]*)%s*}}", function(name)
    local value = values[name]
    if value == nil then
      error { kind = "invalid", message = ("the template needs `%s`, which is nil"):format(name) }
    end
    return as_text(value)
  end)
  -- Other braces are the prompt's own text, unless no value has been used at all.
  for name in pairs(count == 0 and values or {}) do
    local single = "{" .. tostring(name) .. "}"
    if template:find("{{" .. tostring(name) .. ".", 1, true) then
      error { kind = "invalid", message = ("the template must write a name alone, not a field of `%s`"):format(name) }
    elseif template:find(single, 1, true) then
      error { kind = "invalid", message = ("the template must write `{%s}`, not `%s`"):format(single, single) }
    end
  end
  return filled
end

--- One item a line, each after a dash. A plain table is written as JSON.
---@param items any[]
---@return string
function prompt.list(items)
  expect("prompt.list", "items", items, "list")
  local lines = {}
  for index, item in ipairs(items) do
    lines[index] = "- " .. as_text(item)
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
  expect("prompt.clip", "text", text, "string")
  expect("prompt.clip", "bytes", bytes, "number")
  local gap = "\n[... cut ...]\n"
  bytes = math.floor(math.max(math.min(bytes, #text), 0))
  if bytes == #text or bytes <= #gap then
    return as_utf8(text:sub(1, bytes))
  end
  local head = (bytes - #gap) // 4
  return as_utf8(text:sub(1, head) .. gap .. text:sub(head + #gap - bytes))
end

return prompt
