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
  min mins minute minutes wallclock
]]
-- Beside a fraction these mark a timing. Beside a whole number they may count something, as in `2 user errors`.
local CLOCKS = set "user usr sys system cusr csys real elapsed cpu"
local LABELS =
  set "in after time times took elapsed duration duration_ms time_ms real user sys seconds ms runtime timestamp"
-- In a line with one of these words, a timing may be the very figure that fails.
local BOUNDS = set [[
  < > <= >= above allowed average avg below bench benchmark budget deadline exceeded exceeds expected goal iter latency
  limit max maximum mean median must need op over p50 p90 p95 p99 required should slow slower target than threshold
  throughput under want
]]

-- Colours, addresses, names of temporary files, seeds, ids of processes and threads, and dates.
local NOISE = {
  "\27%[[%d;]*m",
  "0x%x+",
  "@%x%x%x%x%x%x+%f[%W]",
  "%f[%d]%d+%.%d+%.%d+%.%d+:?%d*",
  "localhost:%d+",
  "/tmp/[%w_./-]+",
  "seed[ :=]+%-?%d+",
  "%f[%w]pid[ :=]+%d+",
  "%(node:%d+%)",
  "%(%d+%) panicked",
  "%f[%d]%d%d%d%d[-/]%d%d[-/]%d%d",
  "%f[%d]%d%d?:%d%d:%d%d[.,]?%d*",
  "%f[%d]1%d%d%d%d%d%d%d%d%d%.%d+",
}

local TIMINGS = { "%f[%d]%d%d?:%d%d%.%d+", "%f[%w:]%d%d:%d%d%f[^%w:]", "%f[%d.][%d.]+ ?%a*/s%f[%W]" }

---@param text string
---@param patterns string[]
---@return string
local function without(text, patterns)
  for _, pattern in ipairs(patterns) do
    text = text:gsub(pattern, "")
  end
  return text
end

---@param line string
---@return string
local function without_timings(line)
  for word in line:gmatch("[%w<>=]+") do
    if BOUNDS[word] then
      return line
    end
  end
  line = without(line, TIMINGS):gsub("%f[%d.,]([.,]?%d[%d.,]*) ?([%a\128-\255]+)", function(figure, unit)
    return (UNITS[unit] or CLOCKS[unit] and figure:find("[.,]")) and "" or nil
  end)
  return (
    line:gsub('%f[%w_]([%a_]+)[ \t:="()]+%d+%.%d+', function(label)
      return LABELS[label] and label or nil
    end)
  )
end

--- The output without what differs between two runs of the same failure. Every other figure stays, since a new one
--- may be progress.
---@param output string
---@return string
return function(output)
  local text = without(output:lower(), NOISE):gsub("[^\n]+", without_timings)
  -- Columns of timings are padded to their width.
  return (text:gsub("[ \t]+", " "):gsub("([=-])[=-]+", "%1"))
end
