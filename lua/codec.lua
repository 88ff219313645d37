---@meta swarm.codec
-- What `connectors/codecs/NAME.lua` returns: how connector NAME's CLI stores a conversation. A codec is loaded only
-- when it is needed, into the same kind of VM as a connector.

---@class swarm.Codec
---@field recognises fun(start: string): boolean Given the first 64 KiB of a file.
---@field read fun(text: string, memo: table): swarm.Reading[]? Called for each line. An empty list passes over a line that is known to say nothing; nil, or an error, sets the line aside as unknown. `false` in the list does that for one part of it.
---@field finish? fun(memo: table): swarm.Said[]? Called after the last line.
---@field document? boolean The history is one JSON object. In place of lines, `read` gets objects that each hold one of its fields, or one item of a field that is a list.
---@field base? fun(first_line: string): [string, integer]? For a history that goes on from another: that one's id, and how many of its bytes come first.
---@field index? string A file in the first state folder whose text `write` needs.
---@field write fun(messages: swarm.Message[], target: swarm.Target): swarm.Written
---@field open fun(id: string): string[] The command with which a person opens a conversation.
---@field export? fun(id: string): string[] For a CLI that keeps no files: arguments that make its program print a history.
---@field import? fun(file: string): string[] For such a CLI: arguments that make its program take one in. Each call gets a new copy, which `launch` need not fork.

---@alias swarm.Reading swarm.Said|false

--- One event of a conversation.
---@class swarm.Said
---@field type "user"|"assistant"|"tool_call"|"tool_result"|"interruption"|"compaction"|"other"
---@field text? string All but `tool_call` and `interruption`. For `compaction`, its summary; what came before it still counts. For `other`, what it was, such as "reasoning" or "image".
---@field id? string `tool_call`, and the `tool_result` that answers it, if one ever did.
---@field name? string `tool_call`
---@field input? string `tool_call`: JSON, or plain text for a tool that takes that.
---@field failed? boolean `tool_result`

--- The first is the user's. Interruptions, compactions and missing results come as marked text: a codec writes and
--- reads that like any other, and swarm turns it back.
---@class swarm.Message
---@field role "user"|"assistant"
---@field text? string Never blank. Absent only if there are calls.
---@field calls swarm.ToolCall[] The assistant's, after its text.

---@class swarm.ToolCall
---@field id string Unique, and like `name` made of letters, digits, `_` and `-`.
---@field name string
---@field arguments string A JSON object.
---@field raw? string For a tool that takes plain text: that text, which `arguments` wraps.
---@field result string
---@field failed boolean

---@class swarm.Target
---@field id string A new UUID.
---@field time string Now, as in 2027-01-02T08:00:00.000Z.
---@field millis integer Now, since 1970.
---@field cwd string Where the CLI will run.
---@field cwd_sha256 string
---@field version? string The CLI's.
---@field model? string The one that will go on with it, if that is known.
---@field index? string The text of the codec's `index`, if that file exists.

---@class swarm.Written
---@field id string By which the CLI knows the conversation.
---@field path? string Of a new file, below the first state folder. Not needed with `import`.
---@field text string
---@field env? table<string, string> For the program that runs `import`.
---@field left_out? integer Events that this format cannot hold.
