-- What the parts of a shell line are for, as far as that decides whether a failure is handled.

local meaning = {}

-- Their own status says nothing of the text that they are given.
local FILTERS = "tee cat head tail sed sort uniq wc tr cut nl fold column ts less more true :"
local SHELLS = "sh bash dash ash ksh"
local LAUNCHERS = "env timeout nice exec"

---@param names string With spaces between them.
---@param program? string
---@return boolean
function meaning.among(names, program)
  return (" " .. names .. " "):find(" " .. (program or ""):match("[^/]*$") .. " ", 1, true) ~= nil
end

--- The words of a simple command, as they are written.
---@param command std.shell.Node
---@return string[]
function meaning.words(command)
  local words = {}
  for index, word in ipairs(command.words or {}) do
    words[index] = word.text
  end
  return words
end

--- Where the line is among words such as `bash -lc LINE`.
---@param words any[]
---@return integer?
function meaning.line_among(words)
  local at, takes_line = 1, false
  while meaning.among(LAUNCHERS, tostring(words[1])) and words[at] and not meaning.among(SHELLS, tostring(words[at])) do
    at = at + 1
  end
  if not meaning.among(SHELLS, tostring(words[at])) then
    return nil
  end
  at = at + 1
  while tostring(words[at]):find("^[-+]") do
    local flags = tostring(words[at]):match("^[-+](%a+)$") or ""
    takes_line, at = takes_line or flags:find("c") ~= nil, at + (flags:find("[oO]") and 2 or 1)
  end
  return takes_line and type(words[at]) == "string" and at or nil
end

--- The words of the command that a pipeline always ends with, as `exit 1` in `{ echo no; exit 1; }`.
---@param pipeline std.shell.Node
---@return string[]
local function ending(pipeline)
  local command = pipeline.members[#pipeline.members]
  local chains = command.kind == "group" and command.members[1].members or {}
  local last = chains[#chains]
  return last and #last.members == 1 and ending(last.members[1]) or meaning.words(command)
end

---@param pipeline? std.shell.Node
---@return boolean
local function gives_up(pipeline)
  local words = pipeline and ending(pipeline) or {}
  return words[1] == "false" or meaning.among("exit return", words[1]) and words[2] ~= "0"
end

--- Whether a failure left of the pipeline's last `|` is its status even where that is tested. Otherwise the last
--- command is a question such as `grep`, and `! make | grep warning` must not pass because `make` has failed.
---@param chain std.shell.Node
---@param place integer The pipeline's.
---@return boolean
function meaning.is_one_test(chain, place)
  local commands, after = chain.members[place].members, chain.members[place + 1]
  local is_demanded = after and after.joint and after.joint[1].kind == "||" and gives_up(after)
  return is_demanded or meaning.among(FILTERS, meaning.words(commands[#commands])[1])
end

--- The place of the first pipeline of a chain whose failure nothing in the chain handles. `||` handles all before
--- it, and so does an ending such as `&& continue` or `&& exit 1`, which makes the rest a condition.
---@param chain std.shell.Node
---@return integer
function meaning.first_unhandled(chain)
  local last = chain.members[#chain.members]
  local words, place = ending(last), #chain.members
  if meaning.among("continue break", words[1]) or gives_up(last) and (words[2] or words[1] == "false") then
    return place
  end
  while place > 1 and (chain.members[place].joint or {})[1].kind == "&&" do
    place = place - 1
  end
  return place
end

--- Whether it is a loop of tries such as `a && break`, which fails if the last of them does.
---@param command std.shell.Node
---@return boolean
function meaning.retries(command)
  local chains = command.kind == "loop" and command.members[#command.members].members or {}
  local last = chains[#chains]
  return last ~= nil and #last.members > 1 and ending(last.members[#last.members])[1] == "break"
end

return meaning
