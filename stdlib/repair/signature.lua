-- Tells one failure from another by its output.

local words = require("std.options").words

---@param list string
---@return table<string, true>
local function set(list)
  local members = {}
  for _, word in ipairs(words(list)) do
    members[word] = true
  end
  return members
end

local UNITS = set [[
  ns us µs μs ms s m h sec secs second seconds msec msecs millis millisecond milliseconds microseconds nanoseconds
  min mins minute minutes user usr sys system cusr csys real elapsed wallclock cpu
]]
local LABELS =
  set "in after time times took elapsed duration duration_ms time_ms real user sys seconds ms runtime timestamp"

local NOISE = {
  "0x%x+",
  "@%x%x%x%x%x%x+%f[%W]",
  "%f[%d]%d+%.%d+%.%d+%.%d+:?%d*",
  "localhost:%d+",
  "%f[%d]%d%d%d%d[-/]%d%d[-/]%d%d",
  "%f[%d]%d%d?:%d%d:%d%d[.,]?%d*",
  "%f[%d]%d%d?:%d%d%.%d+",
  "%f[%w:]%d%d:%d%d%f[^%w:]",
  -- Seconds since 1970, and rates such as `83.3 runs/s`.
  "%f[%d]1%d%d%d%d%d%d%d%d%d%.%d+",
  "%f[%d.][%d.]+ ?%a*/s%f[%W]",
}

--- The output without the timings and addresses that differ between two runs of the same failure. Every other figure
--- stays, since a new one may be progress.
---@param output string
---@return string
return function(output)
  local text = output:lower():gsub("\27%[[%d;]*m", "")
  for _, pattern in ipairs(NOISE) do
    text = text:gsub(pattern, "")
  end
  text = text:gsub("%f[%d.,][.,]?%d[%d.,]* ?([%a\128-\255]+)", function(unit)
    return UNITS[unit] and "" or nil
  end)
  text = text:gsub('%f[%w_]([%a_]+)[ \t:="()]+%d+%.%d+', function(label)
    return LABELS[label] and label or nil
  end)
  -- Columns of timings are padded to their width.
  return (text:gsub("[ \t]+", " "):gsub("([=-])[=-]+", "%1"))
end
