-- Makes a shell line fail when any command in it fails unhandled.
--
-- `sh -e` passes over a failure left of `|`, left of `&&`, and after `!`, and `sh` may have no `pipefail`. So the line
-- is rewritten to put each such status where `-e` sees it. The shell still decides whether `-e` is in force there.

local meaning = require("std.shell.meaning")
local syntax = require("std.shell.syntax")

local shell = {}

local RAISE = "; (exit $?)"

-- Reads "PLACE STATUS" from each of a pipeline's $1 commands. 141 is SIGPIPE, which means that the reader had enough.
local JUDGE = "_swarm_judge() { _last=1 _failed=0; while IFS=' ' read -r _place _status; do "
  .. "case $_place:$_status in $1:*) _last=$_status;; *:0|*:141) ;; *) _failed=$_status;; esac; done; "
  .. "[ $_last = 0 ] || return $_last; [ $2 = unless_tested ] || return $_failed; (exit $_failed); return 0; }; "

---@param text string
---@return string
local function quote(text)
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

---@class std.shell.Rewriter
---@field statuses? integer A descriptor that the line does not use, for a pipeline's statuses.
---@field output? integer Another, for its output.
---@field reads_statuses boolean The line looks at bash's own record of a pipeline, which rewriting would change.
---@field needs_judge? boolean
local Rewriter = {}
Rewriter.__index = Rewriter

--- A substitution such as that of `test -z "$(a; b)"` is judged by its output, which `-e` would cut short.
---@param list std.shell.Node
---@return string
local function unchecked(list)
  local chain = list.members[1]
  local is_one_command = not chain or #list.members == 1 and #chain.members == 1
  for _, command in ipairs(chain and chain.members[1].members or {}) do
    is_one_command = is_one_command and command.kind == "simple"
  end
  return (is_one_command and "" or "set +e; ") .. syntax.write(list)
end

---@param part any
---@return string
function Rewriter:write(part)
  return syntax.write(part, function(inner)
    if inner.is_argument then
      return unchecked(inner)
    end
    return inner.kind == "chain" and self:chain(inner) or inner.kind == "simple" and self:inner_shell(inner) or nil
  end)
end

--- A command such as `bash -c 'a | b'`, whose own line is a part of the check.
---@param command std.shell.Node
---@return string?
function Rewriter:inner_shell(command)
  local word = (command.words or {})[meaning.line_among(meaning.words(command)) or 0]
  local line = word and (word.text:match("^'([^']*)'$") or word.text:match('^"([^"$`\\]*)"$'))
  if not line then
    return nil
  end
  local texts = {}
  for index, part in ipairs(command) do
    texts[index] = part == word and part.space .. quote("set -e; " .. shell.strict(line)) or self:write(part)
  end
  return table.concat(texts)
end

---@param pipeline std.shell.Node
---@param is_one_test boolean
---@return string
function Rewriter:pipeline(pipeline, is_one_test)
  if #pipeline.members == 1 or self.reads_statuses then
    return self:write(pipeline)
  elseif not self.output then
    error { kind = "invalid", message = "a check with a pipe must leave two of the descriptors 3 to 9 unused" }
  end
  local stages, statuses, output = {}, self.statuses, self.output
  for place, command in ipairs(pipeline.members) do
    local text, keep = self:write(command), ""
    if text:find("$?", 1, true) then
      keep, text = "_before=$?; ", "(exit $_before) && :; " .. text
    end
    local stage = "%s( %strap 'echo %d $? >&%d' EXIT; ( %s ) %d>&- %d>&- )"
    stages[place] = stage:format(syntax.write(command.joint or ""), keep, place, statuses, text, statuses, output)
  end
  self.needs_judge = true
  return ("%s { { %s; } %d>&1 >&%d | _swarm_judge %d %s; } %d>&1"):format(
    syntax.write(pipeline.bang or ""),
    table.concat(stages),
    statuses,
    output,
    #stages,
    is_one_test and "always" or "unless_tested",
    output
  )
end

--- `a; (exit $?) && b` does what `a && b` does, but with `-e` in force for `a`.
---@param chain std.shell.Node
---@return string
function Rewriter:chain(chain)
  local texts, first = {}, meaning.first_unhandled(chain)
  for place, pipeline in ipairs(chain.members) do
    local is_passed_over = place >= first and (pipeline.bang or meaning.retries(pipeline.members[1]))
    texts[place] = (place > first and RAISE or "")
      .. syntax.write(pipeline.joint or "")
      .. self:pipeline(pipeline, meaning.is_one_test(chain, place))
      .. (is_passed_over and RAISE or "")
  end
  local text = table.concat(texts)
  return chain.in_background and text:find(RAISE, 1, true) and ("{ %s; }"):format(text) or text
end

--- A line for `sh -e` that fails if any command of `line` fails unhandled; `line` itself if `-e` is enough.
--- Raises `invalid` if it is not a shell line.
---@param line string
---@return string
function shell.strict(line)
  local free = {}
  for descriptor = 9, 3, -1 do
    free[#free + 1] = not (line:find(descriptor .. "[<>]") or line:find("[<>]&" .. descriptor)) and descriptor or nil
  end
  local rewriter = { statuses = free[1], output = free[2], reads_statuses = line:find("%${?PIPESTATUS") ~= nil }
  local strict = setmetatable(rewriter, Rewriter):write(syntax.read(line))
  if strict == line then
    return line
  end
  -- Messages show the start of a command, so that holds the line as it was written.
  return (": %s; %s%s"):format(quote((line:gsub("\n", " "))), rewriter.needs_judge and JUDGE or "", strict)
end

--- The same words, unless they give a shell a line, as `sh -c LINE` does. That line is made strict.
---@param argv string[]
---@return string[]
function shell.strict_words(argv)
  local words, at = { table.unpack(argv) }, meaning.line_among(argv)
  if at then
    words[at] = "set -e; " .. shell.strict(argv[at])
  end
  return words
end

return shell
