-- Takes items through stages, with no barrier: one item may be in the last stage while another is in the first.

local expect = require("std.options").expect
local read_options = require("std.options").read

local pipeline = {}

---@alias std.Step fun(value: any, item: any): any

---@class std.Stage
---@field run std.Step
---@field concurrency? integer Items in this stage at once.

--- Each stage gets what the one before returned; the first gets the item. A failure stops only its own item.
---@param items any[]
---@param stages (std.Step|std.Stage)[]
---@param options? swarm.MapOptions
---@return any[] results As `swarm.map` gives them.
function pipeline.run(items, stages, options)
  expect("pipeline.run", "items", items, "list")
  expect("pipeline.run", "stages", stages, "list")
  local steps = {}
  for index, given in ipairs(stages) do
    local stage = type(given) == "function" and { run = given } or given --[[@as std.Stage]]
    read_options("pipeline stage " .. index, stage, { run = "function", concurrency = "number?" })
    steps[index] = { run = stage.run, places = swarm.semaphore(stage.concurrency or math.max(#items, 1)) }
  end
  return swarm.map(items, function(item)
    local value = item
    for _, step in ipairs(steps) do
      value = step.places:run(step.run, value, item)
    end
    return value
  end, options)
end

return pipeline
