---@meta swarm.codec
-- What `connectors/codecs/NAME.lua` returns: how connector NAME's CLI stores a conversation. A codec is loaded only
-- when it is needed, into the same kind of VM as a connector.

---@class swarm.Codec
---@field recognises fun(start: string): boolean Given the first 64 KiB of a file.
---@field read fun(text: string, memo: table): swarm.Said[]? Called for each line. An empty list passes over a line that is known to say nothing; nil, or an error, sets the line aside as unknown.
---@field finish? fun(memo: table): swarm.Said[]? Called after the last line.
---@field whole? boolean The history is one document, so `read` is called once, with all of it.
---@field write fun(events: swarm.Said[], target: swarm.Target): swarm.Written Never given `other` events.
---@field open fun(id: string): string[] The command with which a person opens a conversation.
---@field export? fun(id: string): string[] For a CLI that keeps no files: arguments that make its program print a history.
---@field import? fun(file: string): string[] For such a CLI: arguments that make its program take one in.

--- One event of a conversation. Reading what `write` wrote gives the same events again.
---@class swarm.Said
---@field type "user"|"assistant"|"tool_call"|"tool_result"|"interruption"|"compaction"|"other"
---@field text? string All but `tool_call` and `interruption`. For `compaction`, its summary; what came before it still counts. For `other`, what it was, such as "reasoning" or "image".
---@field id? string `tool_call`, and the `tool_result` that answers it, if one ever did.
---@field name? string `tool_call`
---@field input? string `tool_call`: JSON, or plain text for a tool that takes that.
---@field failed? boolean `tool_result`

---@class swarm.Target
---@field id string A new UUID.
---@field time string Now, as in 2027-01-02T08:00:00.000Z.
---@field millis integer Now, since 1970.
---@field cwd string Where the CLI will run.
---@field cwd_sha256 string
---@field version? string The CLI's.
---@field model? string

---@class swarm.Written
---@field id string By which the CLI knows the conversation.
---@field path? string Of a new file, below the first state folder. Not needed with `import`.
---@field text string
---@field left_out? integer Events that this format cannot hold.
