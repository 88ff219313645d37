-- Splits a shell line into words and operators. Nothing is lost: joined again, the tokens are the line.

--- Its items are its text, with a node in place of each command substitution.
---@class std.shell.Token
---@field kind string `word`, `redirect`, `end`, or the operator itself.
---@field space string The blanks and comments before it.
---@field text string As it is written.
---@field [integer] any

---@class std.shell.Tokens
---@field line string
---@field at integer
---@field inner fun(line: string, at: integer, closer: string): table, integer Reads commands, and gives where they end.
---@field heredocs { delimiter: string, indented: boolean }[] Those whose text begins on the next line.
---@field opener? string The `<<` or `<<-` that was the last token.
local Tokens = {}
Tokens.__index = Tokens

local REDIRECTS = { "<<<", "<<-", "<<", ">>", "<&", ">&", "<>", ">|", "&>", "<", ">" }
local OPERATORS = { ";;&", ";;", ";&", "&&", "||", "|&", ";", "|", "&", "(", ")", "\n" }

---@param line string
---@param at integer
---@param inner fun(line: string, at: integer, closer: string): table, integer
---@return std.shell.Tokens
function Tokens.new(line, at, inner)
  return setmetatable({ line = line, at = at, inner = inner, heredocs = {} }, Tokens)
end

---@param problem string
function Tokens.refuse(problem)
  error { kind = "invalid", message = "the check is not a valid shell line: " .. problem }
end

--- Moves past `pattern` if it comes next, and adds it to `parts`.
---@param pattern string
---@param parts any[]
---@return string?
function Tokens:skip(pattern, parts)
  local text = self.line:match("^" .. pattern, self.at)
  if text then
    parts[#parts + 1], self.at = text, self.at + #text
  end
  return text
end

---@param signs string[]
---@return string?
function Tokens:sign(signs)
  for _, sign in ipairs(signs) do
    if self.line:sub(self.at, self.at + #sign - 1) == sign then
      self.at = self.at + #sign
      return sign
    end
  end
end

--- Reads up to and with `closer`.
---@param closer string
---@param parts any[]
---@param quoted boolean
function Tokens:enclosed(closer, parts, quoted)
  while not self:skip(closer, parts) do
    if self.at > #self.line then
      Tokens.refuse(("a closing `%s` is missing"):format(closer))
    end
    self:piece(parts, quoted)
  end
end

---@param parts any[]
function Tokens:substitution(parts)
  parts[#parts + 1], self.at = self.inner(self.line, self.at, ")")
  parts[#parts + 1] = ")"
end

--- Reads one character of a word, or all of the quotation or expansion that it opens.
---@param parts any[]
---@param quoted boolean Whether this is inside double quotes.
function Tokens:piece(parts, quoted)
  if self:skip("[%w_./-]+", parts) or self:skip("\\.", parts) or self:skip("%$%$", parts) then
    return
  elseif self:skip("%$%(%b()%)", parts) or not quoted and self:skip("'[^']*'", parts) then
    return
  elseif self:skip("%$%(", parts) then
    self:substitution(parts)
  elseif self:skip("%${", parts) then
    self:enclosed("}", parts, quoted)
  elseif self:skip('"', parts) then
    self:enclosed('"', parts, true)
  elseif self.line:find("^`[^`\\]*`", self.at) then
    local text = self:skip("`[^`]*`", {}) or ""
    table.move({ "`", (self.inner(text:sub(2, -2), 1, "end")), "`" }, 1, 3, #parts + 1, parts)
  else
    -- In these, only a backslash keeps the closing mark from closing.
    local opener = self:skip("`", parts) or not quoted and self:skip("%$?'", parts)
    while opener and not self:skip(opener:sub(-1), parts) do
      if not self:skip("\\?.", parts) then
        Tokens.refuse("a quotation is not closed")
      end
    end
    if not opener then
      self:skip(".", parts)
    end
  end
end

---@param parts any[]
function Tokens:word(parts)
  while true do
    if self:skip("[<>]%(", parts) then
      self:substitution(parts)
    elseif self.line:find("^[^ \t\n;&|<>()]", self.at) then
      -- Bash's arrays and extended globs have brackets inside a word.
      if not (self:skip("[=@*+?]%b()", parts) or parts[1] and self:skip("!%b()", parts)) then
        self:piece(parts, false)
      end
    else
      return
    end
  end
end

---@param parts any[]
function Tokens:heredoc_texts(parts)
  for _, heredoc in ipairs(self.heredocs) do
    repeat
      local text = self:skip("[^\n]*\n?", parts) or ""
    until text == "" or text:match(heredoc.indented and "^\t*([^\n]*)" or "^[^\n]*") == heredoc.delimiter
  end
  self.heredocs = {}
end

---@return std.shell.Token
function Tokens:next()
  local space = {}
  repeat
    local found = self:skip("[ \t]+", space) or self:skip("\\\n", space) or self:skip("#[^\n]*", space)
  until not found
  local from, opener = self.at, self.opener
  local is_word = self.line:find("^[<>]%(", from)
  local redirect = not is_word and self:sign(REDIRECTS) or nil
  local sign = redirect or self:sign(OPERATORS)
  local token = { sign, space = table.concat(space) }
  token.kind = redirect and "redirect" or sign or from > #self.line and "end" or "word"
  if token.kind == "word" then
    self:word(token)
  elseif sign == "\n" then
    self:heredoc_texts(token)
  end
  token.text, self.opener = self.line:sub(from, self.at - 1), (sign == "<<" or sign == "<<-") and sign or nil
  if opener then
    table.insert(self.heredocs, { delimiter = token.text:gsub("['\"\\]", ""), indented = opener == "<<-" })
  end
  return token --[[@as std.shell.Token]]
end

return Tokens
