-- What the parts of a shell line are for, as far as that decides whether a failure is handled.

local meaning = {}

-- Their status is an answer about the text that they are given.
local QUESTIONS = "grep egrep fgrep rg ag diff cmp read"
-- They only wait or tell.
local IDLE = "sleep echo printf : true"
local SHELLS = "sh bash dash ash ksh"
-- To any other program, the words `sh -c LINE` are a command to run.
local TAKES_TEXT = "echo printf test [ [[ grep egrep fgrep rg"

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
  while words[at] and not meaning.among(SHELLS, tostring(words[at])) do
    at = at + 1
  end
  if not words[at] or meaning.among(TAKES_TEXT, tostring(words[1])) then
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

---@param list? std.shell.Node
---@return boolean
local function ends_by_giving_up(list)
  local last = list and list.members[#list.members]
  return last ~= nil and #last.members == 1 and gives_up(last.members[1])
end

--- Whether a pipeline is tested, and it is its failure that the line looks out for: `a || exit 1`, `if ! a`.
---@param chain std.shell.Node
---@param place integer The pipeline's.
---@return boolean
function meaning.is_demanded(chain, place)
  local is_negated, last = chain.members[place].bang ~= nil, chain.members[#chain.members]
  ---@param pipeline? std.shell.Node
  local function is_fallback(pipeline)
    return pipeline ~= nil and pipeline.joint ~= nil and pipeline.joint[1].kind == "||"
  end
  if is_fallback(chain.members[place + 1]) or place < #chain.members and is_fallback(last) and gives_up(last) then
    return not is_negated
  end
  return chain.branches ~= nil and ends_by_giving_up(chain.branches[2]) ~= is_negated
end

--- Whether a failure left of the pipeline's last `|` is its status even where that is tested. It is not if the last
--- command is a question such as `grep`: `! make | grep warning` must not pass because `make` has failed.
---@param chain std.shell.Node
---@param place integer The pipeline's.
---@return boolean
function meaning.is_one_test(chain, place)
  local commands = chain.members[place].members
  return meaning.is_demanded(chain, place) or not meaning.among(QUESTIONS, meaning.words(commands[#commands])[1])
end

--- Whether the line waits for its background commands, and has no way of its own to judge or end them.
---@param line string
---@return boolean
function meaning.awaits_jobs(line)
  local waits = (line .. "\n"):find("[;&\n] *wait *[;&|)\n]") ~= nil
  return waits and not (line:find("kill") or line:find("$!", 1, true) or line:find("set +e", 1, true))
end

--- Whether a command goes on for as long as its output is read, and may be slow about it.
---@param text string
---@return boolean
function meaning.is_endless(text)
  for _, pattern in ipairs { "while +true", "while +:", "%-%-follow", "tail .*%-%w*[fF]%f[%W]", "logs .*%-f%f[%W]" } do
    if text:find(pattern) then
      return true
    end
  end
  return false
end

--- The place of the first pipeline of a chain whose failure nothing in the chain handles. `||` handles all before
--- it, and so does an ending such as `&& continue` or `&& exit 1`, which makes the rest a condition.
---@param chain std.shell.Node
---@return integer
function meaning.first_unhandled(chain)
  local last = chain.members[#chain.members]
  local words, place = ending(last), #chain.members
  local leaves = meaning.among("continue break", words[1]) or chain.is_try and meaning.among("exit return", words[1])
  if leaves or gives_up(last) and (words[2] or words[1] == "false") then
    return place
  end
  while place > 1 and (chain.members[place].joint or {})[1].kind == "&&" do
    place = place - 1
  end
  return place
end

--- The try of a loop of tries: `a && break` or `a && exit 0`, after which the loop only waits or tells.
---@param command std.shell.Node
---@return std.shell.Node? chain
function meaning.try_of(command)
  local chains = command.kind == "loop" and command.members[#command.members].members or {}
  for place = #chains, 1, -1 do
    local last = chains[place].members[#chains[place].members]
    local word = ending(last)[1]
    if last.joint and last.joint[1].kind == "&&" and meaning.among("break exit return", word) then
      return not gives_up(last) and chains[place] or nil
    elseif not meaning.among(IDLE, word) then
      return nil
    end
  end
end

--- Marks each `a && exit 0` that is one try of several: in a loop of tries, or in a list that ends by giving up.
---@param node std.shell.Node
function meaning.mark_tries(node)
  local try = meaning.try_of(node)
  for _, chain in ipairs(try and { try } or node.kind == "list" and ends_by_giving_up(node) and node.members or {}) do
    chain.is_try = true
  end
end

return meaning
