-- A vote in which a missing vote is no vote: it counts for no side, and does not lower the majority.

local expect = require("std.options").expect

local vote = {}

---@class std.Tally
---@field winner any The choice of more than half of all who were asked, or nil.
---@field counts table<any, integer>
---@field missing integer Voters who failed or gave nil.
---@field ballots swarm.Tried[] In the voters' order.

--- Asks all voters side by side. A choice is a string, a number or a boolean.
---@param voters integer|any[] How many, or a list such as pool names.
---@param cast fun(voter: any): string|number|boolean|nil
---@return std.Tally
function vote.hold(voters, cast)
  expect("vote.hold", "voters", voters, type(voters) == "number" and "number" or "list")
  expect("vote.hold", "cast", cast, "function")
  local list = type(voters) == "table" and voters or {}
  for number = 1, type(voters) == "number" and voters or 0 do
    list[number] = number
  end
  local tally = { counts = {}, missing = 0, ballots = swarm.map(list, cast, { try = true }) }
  for _, ballot in ipairs(tally.ballots) do
    local choice = ballot.value
    if not ballot.ok or choice == nil then
      tally.missing = tally.missing + 1
    elseif type(choice) == "table" then
      error { kind = "invalid", message = "a vote is a string, a number or a boolean; return a field of the result" }
    else
      tally.counts[choice] = (tally.counts[choice] or 0) + 1
      if tally.counts[choice] * 2 > #list then
        tally.winner = choice
      end
    end
  end
  return tally
end

return vote
