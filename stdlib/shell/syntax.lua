-- Finds where each command of a shell line begins and ends. It reads POSIX syntax, and bash's usual additions.

local Tokens = require("std.shell.tokens")

--- Its items are the tokens and nodes that it is written with, in order.
---@class std.shell.Node
---@field kind string `list`, `chain` (of `&&` and `||`), `pipeline`, `joint`, `simple`, `group`, `loop` or `compound`.
---@field members std.shell.Node[] A list's chains, a chain's pipelines, a pipeline's commands, a compound's lists.
---@field words? std.shell.Token[] A simple command's, from its program on.
---@field joint? std.shell.Node The operator before it in a chain or pipeline, with any line breaks.
---@field bang? std.shell.Token A pipeline's `!`.
---@field is_condition? boolean A list that `if`, `while` or `until` tests.
---@field is_argument? boolean A list whose output is substituted, and whose status the shell drops.
---@field in_background? boolean
---@field branches? std.shell.Node[] Of the chain that an `if` tests: the lists after its `then`, and after its `else`.
---@field is_try? boolean See `meaning.mark_tries`.
---@field defines? string The name of the function that is its only member.
---@field [integer] any

---@class std.shell.Reader
---@field tokens std.shell.Tokens
---@field ahead std.shell.Token
local Reader = {}
Reader.__index = Reader

local CLOSING_WORDS = "then elif else fi do done esac }"

---@param kind string
---@return std.shell.Node
local function node(kind)
  return { kind = kind, members = {} }
end

---@param parent std.shell.Node
---@param member std.shell.Node
---@return std.shell.Node member
local function add(parent, member)
  parent[#parent + 1], parent.members[#parent.members + 1] = member, member
  return member
end

--- Whether the next token is one of these operators or words, which have spaces between them.
---@param choices string
---@return boolean
function Reader:sees(choices)
  local name = self.ahead.kind == "\n" and "\n" or self.ahead.text
  return name ~= "" and (" " .. choices .. " "):find(" " .. name .. " ", 1, true) ~= nil
end

--- Moves the next token to `parent`, unless it is none of `choices`.
---@param parent std.shell.Node
---@param choices? string
---@return std.shell.Token?
function Reader:take(parent, choices)
  if choices and not self:sees(choices) then
    return nil
  elseif self.ahead.kind == "end" then
    Tokens.refuse("it ends in the middle of a command")
  end
  parent[#parent + 1], self.ahead = self.ahead, self.tokens:next()
  return parent[#parent]
end

---@param parent std.shell.Node
---@param word string
function Reader:need(parent, word)
  if not self:take(parent, word) then
    Tokens.refuse(("`%s` is missing"):format(word))
  end
end

---@param parent std.shell.Node
---@param last string
function Reader:take_through(parent, last)
  while not self:take(parent, last) do
    self:take(parent)
  end
end

---@param parent std.shell.Node
function Reader:line_breaks(parent)
  while self:sees("\n") do
    self:take(parent)
  end
end

--- Takes bash's `((…))` whole, since its operators are not the shell's.
---@param parent std.shell.Node
---@return boolean
function Reader:arithmetic(parent)
  return self:sees("(") and self.tokens:skip("%b()%)", self.ahead) ~= nil and self:take(parent) ~= nil
end

---@param command std.shell.Node
---@param closer string
function Reader:body(command, closer)
  add(command, self:list())
  self:need(command, closer)
end

---@param command std.shell.Node
function Reader:branches(command)
  local branches
  repeat
    self:body(command, "then")
    local condition = command.members[#command.members]
    condition.is_condition, branches = true, { add(command, self:list()) }
    local tested = condition.members[#condition.members] or {}
    tested.branches = branches
  until not self:take(command, "elif")
  if self:take(command, "else") then
    branches[2] = add(command, self:list())
  end
  self:need(command, "fi")
end

---@param command std.shell.Node
function Reader:cases(command)
  self:take(command)
  self:take_through(command, "in")
  self:line_breaks(command)
  while not self:take(command, "esac") do
    self:take_through(command, ")")
    add(command, self:list())
    self:take(command, ";; ;& ;;&")
    self:line_breaks(command)
  end
end

--- What lies between `for` and the loop's body.
---@param command std.shell.Node
function Reader:loop_items(command)
  if not self:arithmetic(command) then
    self:take(command)
    self:line_breaks(command)
  end
  if self:take(command, "in") then
    self:take_through(command, "; \n")
  end
  self:take_through(command, "do")
end

---@param command std.shell.Node
function Reader:function_body(command)
  if self:take(command, "(") then
    self:need(command, ")")
  end
  self:line_breaks(command)
  add(command, self:command())
end

---@param command std.shell.Node
function Reader:arguments(command)
  local words = {}
  while self.ahead.kind == "word" or self.ahead.kind == "redirect" do
    local token = self:take(command) --[[@as std.shell.Token]]
    if token.kind == "redirect" then
      self:take(command)
    elseif words[1] or not token.text:find("^[%a_][%w_]*=") then
      words[#words + 1] = token
    end
  end
  command.words = command.kind == "simple" and words or nil
  -- A command that only assigns has the status of what it substitutes.
  for _, token in ipairs(command.words and not words[1] and command or {}) do
    for _, part in ipairs(token) do
      if type(part) == "table" then
        command.members[#command.members + 1], part.is_argument = part, nil
      end
    end
  end
end

---@return std.shell.Node
function Reader:command()
  local command = node("compound")
  if self:take(command, "if") then
    self:branches(command)
  elseif self:take(command, "case") then
    self:cases(command)
  elseif self:take(command, "while until") then
    self:body(command, "do")
    command.kind, command.members[1].is_condition = "loop", true
    self:body(command, "done")
  elseif self:take(command, "for") then
    command.kind = "loop"
    self:loop_items(command)
    self:body(command, "done")
  elseif self:take(command, "[[") then
    self:take_through(command, "]]")
  elseif self:take(command, "function") then
    command.defines = (self:take(command) or {}).text
    self:function_body(command)
  elseif self:sees("( {") then
    if not self:arithmetic(command) then
      command.kind = "group"
      self:body(command, self:take(command, "(") and ")" or self:take(command) and "}" or "")
    end
  elseif self.ahead.kind == "word" or self.ahead.kind == "redirect" then
    command.kind = "simple"
    self:arguments(command)
    if not self:sees("(") then
      return command
    end
    command.kind, command.defines = "compound", command[1].text
    self:function_body(command)
  else
    Tokens.refuse(
      "a command is missing" .. (self.ahead.text:find("^%S") and " before `" .. self.ahead.text .. "`" or "")
    )
  end
  self:arguments(command)
  return command
end

--- Adds what `read` gives to `parent`, and again after each of `operators`.
---@param parent std.shell.Node
---@param operators string
---@param read fun(self: std.shell.Reader): std.shell.Node
---@return std.shell.Node parent
function Reader:joined(parent, operators, read)
  add(parent, read(self))
  while self:sees(operators) do
    local joint = node("joint")
    parent[#parent + 1] = joint
    self:take(joint)
    self:line_breaks(joint)
    add(parent, read(self)).joint = joint
  end
  return parent
end

---@return std.shell.Node
function Reader:pipeline()
  local pipeline = node("pipeline")
  pipeline.bang = self:take(pipeline, "!")
  return self:joined(pipeline, "| |&", Reader.command)
end

---@return std.shell.Node
function Reader:list()
  local list = node("list")
  self:line_breaks(list)
  while self.ahead.kind ~= "end" and not self:sees(CLOSING_WORDS .. " ) ;; ;& ;;&") do
    local chain = add(list, self:joined(node("chain"), "&& ||", Reader.pipeline))
    chain.in_background = self:sees("&")
    self:take(list, "; &")
    self:line_breaks(list)
  end
  return list
end

--- Reads the commands from `at` up to a token of the kind `closer`, and gives the place after that.
---@param line string
---@param at integer
---@param closer string
---@return std.shell.Node, integer
local function read(line, at, closer)
  local tokens = Tokens.new(line, at, read)
  local reader = setmetatable({ tokens = tokens, ahead = tokens:next() }, Reader)
  local list = reader:list()
  if reader.ahead.kind ~= closer then
    Tokens.refuse(reader.ahead.kind == "end" and "`)` is missing" or ("`%s` is out of place"):format(reader.ahead.text))
  end
  list[#list + 1], list.is_argument = reader.ahead.space, true
  return list, tokens.at
end

local syntax = {}

--- Raises `invalid` if it is not a shell line.
---@param line string
---@return std.shell.Node
function syntax.read(line)
  local list = read(line, 1, "end")
  list.is_argument = nil
  return list
end

--- The text of a token or node. `replace` may give another text for any part of it.
---@param part any
---@param replace? fun(part: any): string?
---@return string
function syntax.write(part, replace)
  if type(part) == "string" then
    return part
  end
  local texts = { replace and replace(part) }
  for index, item in ipairs(texts[1] and {} or part) do
    texts[index] = syntax.write(item, replace)
  end
  return (part.space or "") .. table.concat(texts)
end

return syntax
