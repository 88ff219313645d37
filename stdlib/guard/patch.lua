-- Reads the `diff` of a change.

local patch = {}

---@class std.guard.Addition
---@field after integer The line of the old file that it follows.
---@field previous string The text of that line.
---@field text string Each line after a line break.

---@class std.guard.Edit
---@field path string
---@field diff string This file's part.
---@field is_new boolean
---@field alters boolean It changes or removes something that was there.
---@field additions std.guard.Addition[]

---@param header string
---@return string
local function path_in(header)
  local path = header:match('^diff %-%-git "a/([^"]*)"') or header:match("^diff %-%-git a/(%S*)") or ""
  return (path:gsub("\\(%d%d%d)", function(octal)
    return string.char(tonumber(octal, 8) or 0)
  end))
end

---@param diff string One file's.
---@return std.guard.Edit
local function read_edit(diff)
  local head, hunks = diff:match("^(.-)(\n@@ .*)$")
  head = head or diff
  local is_new = head:find("\nnew file mode ") ~= nil
  -- Without hunks, it is binary or has another mode.
  local alters = not hunks or head:find("\ndeleted file mode ") ~= nil or head:find("\nold mode ") ~= nil
  local blocks, block, at, previous = {}, nil, 0, ""
  -- A last line that has only gained its line break is the same line.
  local unended = diff:find("\n\\ No newline", 1, true) and "\n%-([^\n]*)\n\\ [^\n]*\n%+%1%f[\n]"
  for sign, line in (unended and (hunks or ""):gsub(unended, "\n %1") or hunks or ""):gmatch("\n([^\n])([^\n]*)") do
    if sign == "+" then
      blocks[#blocks + 1] = not block and { after = at, previous = previous } or nil
      block = blocks[#blocks]
      block[#block + 1] = "\n" .. line
    elseif sign == "@" then
      block, at = nil, math.max((tonumber(line:match("%d+")) or 0) - 1, 0)
    elseif sign ~= "\\" then
      block, at, alters, previous = nil, at + 1, alters or sign == "-", line
    end
  end
  local additions = {}
  for index, lines in ipairs(blocks) do
    additions[index] = { after = lines.after, previous = lines.previous, text = table.concat(lines) }
  end
  return { path = path_in(diff), diff = diff, is_new = is_new, alters = alters and not is_new, additions = additions }
end

---@param diff string
---@param wanted? fun(path: string): boolean Default: every file.
---@return std.guard.Edit[]
function patch.edits(diff, wanted)
  local edits, from = {}, 1
  while from <= #diff do
    local last = diff:find("\ndiff --git ", from, true) or #diff
    local part = diff:sub(from, last)
    edits[#edits + 1], from = (not wanted or wanted(path_in(part))) and read_edit(part) or nil, last + 1
  end
  return edits
end

return patch
