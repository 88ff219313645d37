-- One message in a conversation. `swarm session continue` starts it, and the store reads its `session` and `text`,
-- and the `session` that it returns.

local inputs = swarm.inputs {
  session = { type = "string" },
  text = { type = "string" },
  pools = { type = "array" },
  write = { type = "array" },
}

swarm.workflow { name = "session", allow = { write = inputs.write } }

local reply = swarm.agent(inputs.text, {
  session = inputs.session,
  pool = inputs.pools[1] and inputs.pools,
  write = inputs.write,
  may_skip = true,
})
print(reply.text)
return { session = reply.session, pool = reply.pool, ref = reply.ref }
