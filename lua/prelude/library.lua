-- The globals of a library's file: the script's, with a `require` that does what `module_name` does in Rust.

local scope = ...

local function own(name)
  local module = require(type(name) == "string" and name:sub(1, 4) ~= "std." and scope .. "." .. name or name)
  return module
end

return setmetatable({ require = own }, { __index = _ENV, __newindex = _ENV })
