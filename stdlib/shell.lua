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

-- A reader such as `head` must not cut a test run short before it can fail. The bound is for `yes` and its like.
local DRAIN = "; exec >&-; head -c 67108864 >/dev/null"

local ASSIGNS = "export local readonly declare typeset"

---@param text string
---@return string
local function quote(text)
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

--- Turns `-e` on. Bash would turn it off again inside `$(…)`.
---@param line string
---@return string
local function for_any_shell(line)
  local inherit = line:find('="?%$%(') and '[ -z "${BASH-}" ] || shopt -s inherit_errexit || :; ' or ""
  return "set -e; " .. inherit .. line
end

local rewrite

---@class std.shell.Rewriter
---@field statuses? integer A descriptor that the line does not use, for a pipeline's statuses.
---@field output? integer Another, for its output.
---@field reads_statuses boolean The line looks at bash's own record of a pipeline, which rewriting would change.
---@field awaits_jobs boolean
---@field functions table<string, std.shell.Node?> The body of each that the line has defined so far.
---@field names integer How many variables and functions have been made up.
---@field returns? boolean `-e` is off where the line is being written, so a failure must `return`.
---@field needs_judge? boolean
---@field needs_trap? boolean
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

---@return string
function Rewriter:new_name()
  self.names = self.names + 1
  return ("_swarm_%d_"):format(self.names)
end

---@param part any
---@return string
function Rewriter:write(part)
  return syntax.write(part, function(inner)
    if inner.members then
      meaning.mark_tries(inner)
    end
    if inner.is_argument then
      return unchecked(inner)
    elseif inner.is_condition and self.returns then
      return self:with_returns(false, inner)
    elseif inner.kind == "loop" and meaning.try_of(inner) then
      return self:tries(inner)
    elseif inner.defines then
      self.functions[inner.defines] = inner.members[1]
    end
    local is_simple = inner.kind == "simple"
    return inner.kind == "chain" and self:chain(inner)
      or is_simple and (self:inner_shell(inner) or self:substitutions(inner))
      or nil
  end)
end

---@param returns boolean
---@param part any
---@return string
function Rewriter:with_returns(returns, part)
  local before = self.returns
  self.returns = returns
  local text = self:write(part)
  self.returns = before
  return text
end

--- The line that a word gives to a shell, with a name in place of each thing that the outer shell expands.
---@param word std.shell.Token
---@return string? line
---@return table<string, string> expansions
function Rewriter:line_of(word)
  local line, expansions = word.text:match("^'([^']*)'$"), {}
  if line or word[1] ~= '"' or word[#word] ~= '"' then
    return line, expansions
  end
  local function hold(text)
    local name = self:new_name()
    expansions[name] = ("'\"%s\"'"):format(text)
    return name
  end
  -- Escaped characters are kept out of the way as control characters.
  local escapes, marks = { ["\\"] = "\1", ['"'] = "\2", ["$"] = "\3", ["`"] = "\4" }, '\\"$`'
  line = word.text:sub(2, -2):gsub("\\(.)", escapes)
  for _, pattern in ipairs { "%$%b()", "%b``", "%$%b{}", "%$[%a_][%w_]*", "%$[%d?@*#!$-]" } do
    line = line:gsub(pattern, function(text)
      return not text:find("[\1-\4]") and not text:find("_swarm_") and hold(text) or nil
    end)
  end
  local is_plain = not line:find('["`]') and not line:find("%$[({]")
  return is_plain and line:gsub("[\1-\4]", function(mark)
    return marks:sub(mark:byte(), mark:byte())
  end) or nil,
    expansions
end

--- A command such as `bash -c 'a | b'`, whose own line is a part of the check.
---@param command std.shell.Node
---@return string?
function Rewriter:inner_shell(command)
  local word = (command.words or {})[meaning.line_among(meaning.words(command)) or 0]
  if not word then
    return nil
  end
  local line, expansions = self:line_of(word)
  if not line then
    return nil
  end
  local texts, strict = {}, quote(for_any_shell(rewrite(line, self.names))):gsub("_swarm_%d+_", expansions)
  for index, part in ipairs(command) do
    texts[index] = part == word and part.space .. strict or self:write(part)
  end
  return table.concat(texts)
end

--- The shell drops the status of `$(a)` in an argument, so it is assigned first. Where its output is put to use, as by
--- `test` or in a message, `a` may say no, and has failed only if its program is missing.
---@param command std.shell.Node
---@return string?
function Rewriter:substitutions(command)
  local program, steps, texts = meaning.words(command)[1], {}, {}
  if not program or syntax.write(command):find("%$[?_]") then
    return nil
  end
  local only_relays = syntax.write(command):find('^%s*echo +"?%$%b()"?$') ~= nil
  local is_judged = not only_relays and not meaning.among(ASSIGNS, program)
  for index, token in ipairs(command) do
    -- In `${x:-$(a)}` it may not run at all.
    local parts, is_optional = { table.unpack(token) }, token.text:find("%${[^}]*[$`]")
    for at, part in ipairs(token) do
      local is_substituted = type(part) == "table" and meaning.among("$( `", token[at - 1])
      -- `command -v` says no with the status of a missing program.
      if
        is_substituted
        and not is_optional
        and not token.text:find("command %-[vV]")
        and not token.text:find("type ")
      then
        local name = self:new_name()
        part.is_argument = is_judged
        local assignment = ("%s=%s%s%s"):format(name, token[at - 1], self:with_returns(false, part), token[at + 1])
        part.is_argument = true
        steps[#steps + 1] = assignment .. (is_judged and " || [ $? != 127 ]" or "")
        parts[at - 1], parts[at], parts[at + 1] = "${", name, "}"
      end
    end
    texts[index] = token.space .. self:write(parts)
  end
  local text = table.concat(texts)
  for place = #steps, 1, -1 do
    text = (" { %s%s && %s; }"):format(steps[place], RAISE, text)
  end
  return steps[1] and text
end

--- A loop of tries has failed if it comes to its end, though a `sleep` is the last thing that it ran.
---@param loop std.shell.Node
---@return string
function Rewriter:tries(loop)
  local texts = {}
  for index, part in ipairs(loop) do
    texts[index] = self:write(part) .. (part == loop.members[#loop.members] and " false && :; " or "")
  end
  return table.concat(texts)
end

--- `-e` is off in a group, loop or function that is tested. This gives one that stops at a failure all the same.
---@param command std.shell.Node
---@return string
function Rewriter:demand(command)
  local program = command.kind == "simple" and meaning.words(command)[1] or ""
  local body = self.functions[program] or command.kind ~= "simple" and not command.defines and command
  local text = body and body.members[1] and syntax.write(body) or "$?"
  -- It cannot be moved into a function if it works on what is around it, nor need it be if it judges for itself.
  local is_bound = body == command and (text:find("return") or text:find("shift") or text:find("set %-%-"))
    or body == command and command.kind ~= "loop" and (text:find("break") or text:find("continue"))
  if text:find("$?", 1, true) or text:find("set +e", 1, true) or is_bound and not self.returns then
    return self:with_returns(false, command)
  elseif body == command and self.returns then
    return self:write(command)
  end
  local name, defined = self:new_name(), self.functions[program]
  self.functions[program] = nil
  text, self.functions[program] = self:with_returns(true, body), defined
  local call = defined
    and syntax.write(command, function(part)
      return part == command.words[1] and name or nil
    end)
  return (" { %s() { %s; }; %s; }"):format(name, text, call or name .. ' "$@"')
end

---@param pipeline std.shell.Node
---@param is_one_test boolean
---@param is_demanded boolean
---@return string
function Rewriter:pipeline(pipeline, is_one_test, is_demanded)
  local function write(command)
    return is_demanded and self:demand(command) or self:with_returns(false, command)
  end
  if #pipeline.members == 1 then
    return syntax.write(pipeline.bang or "") .. write(pipeline.members[1])
  elseif self.reads_statuses then
    return self:write(pipeline)
  elseif not self.output then
    error { kind = "invalid", message = "a check with a pipe must leave two of the descriptors 3 to 9 unused" }
  end
  local stages, statuses, output, is_endless = {}, self.statuses, self.output, false
  for place, command in ipairs(pipeline.members) do
    local text, keep, drain = write(command), "", place > 1 and not is_endless and DRAIN or ""
    is_endless = is_endless or meaning.is_endless(text)
    if syntax.write(command):find("$?", 1, true) then
      keep, text = "_before=$?; ", "(exit $_before) && :; " .. text
    end
    local stage = "%s( %strap 'echo %d $? >&%d%s' EXIT; ( %s ) %d>&- %d>&- )"
    local joint = syntax.write(command.joint or "")
    stages[place] = stage:format(joint, keep, place, statuses, drain, text, statuses, output)
  end
  self.needs_judge = true
  return ("%s { { %s; } %d>&1 >&%d | _swarm_judge %d %s; } %d>&1"):format(
    syntax.write(pipeline.bang or ""),
    table.concat(stages),
    statuses,
    output,
    #stages,
    (is_one_test or is_demanded) and "always" or "unless_tested",
    output
  )
end

--- `a; (exit $?) && b` does what `a && b` does, but with `-e` in force for `a`.
---@param chain std.shell.Node
---@return string
function Rewriter:chain(chain)
  local texts, first = {}, meaning.first_unhandled(chain)
  local raise = self.returns and " || return" or RAISE
  for place, pipeline in ipairs(chain.members) do
    local command, counts = pipeline.members[1], place >= first
    local is_demanded = meaning.is_demanded(chain, place) or self.returns and counts and not pipeline.bang or false
    local is_lone = #pipeline.members == 1 and (command.kind == "simple" or command[1].text == "(")
    local is_passed_over = pipeline.bang or meaning.try_of(command) or self.returns and (is_lone or pipeline.members[2])
    local text = self:pipeline(pipeline, meaning.is_one_test(chain, place), is_demanded)
    if counts and self.returns and (is_passed_over or place < #chain.members) then
      text = (" { %s%s; }"):format(text, raise)
    elseif counts and is_passed_over then
      text = text .. raise
    end
    texts[place] = (place > first and not self.returns and raise or "") .. syntax.write(pipeline.joint or "") .. text
  end
  local text = table.concat(texts)
  if chain.in_background and self.awaits_jobs then
    self.needs_trap = true
    return (" ( trap '[ $? = 0 ] || kill -USR1 $$' EXIT; ( %s ) )"):format(text)
  end
  return chain.in_background and text:find(RAISE, 1, true) and ("{ %s; }"):format(text) or text
end

---@param line string
---@param names integer How many are taken.
---@return string
function rewrite(line, names)
  local free = {}
  for descriptor = 9, 3, -1 do
    free[#free + 1] = not (line:find(descriptor .. "[<>]") or line:find("[<>]&" .. descriptor)) and descriptor or nil
  end
  local rewriter = setmetatable({
    statuses = free[1],
    output = free[2],
    reads_statuses = line:find("%${?PIPESTATUS") ~= nil,
    awaits_jobs = meaning.awaits_jobs(line),
    functions = {},
    names = names,
  }, Rewriter)
  local strict = rewriter:write(syntax.read(line))
  return (rewriter.needs_judge and JUDGE or "") .. (rewriter.needs_trap and "trap 'exit 1' USR1; " or "") .. strict
end

--- A line for `sh -e` that fails if any command of `line` fails unhandled; `line` itself if `-e` is enough.
--- Raises `invalid` if it is not a shell line.
---@param line string
---@return string
function shell.strict(line)
  -- To the shell, the CR of a Windows line ending is part of a word.
  line = line:gsub("\r\n", "\n"):gsub("\r$", "")
  local strict = rewrite(line, 0)
  -- Messages show the start of a command, so that holds the line as it was written.
  return strict == line and line or (": %s; %s"):format(quote((line:gsub("\n", " "))), strict)
end

--- The same words, unless they give a shell a line, as `sh -c LINE` does. That line is made strict.
---@param argv string[]
---@return string[]
function shell.strict_words(argv)
  local words, at = { table.unpack(argv) }, meaning.line_among(argv)
  if at then
    words[at] = for_any_shell(shell.strict(argv[at]))
  end
  return words
end

return shell
