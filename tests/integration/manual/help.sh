# shellcheck shell=bash disable=SC2034,SC2154 # Its variables are shared with setup.sh and the examples.
# For the examples in cli.md, after setup.sh. Each stands alone there, so here it is first given what it speaks of.

pool claude "$registers"
pool work "$remembers, probes = { it = { args = { '--version' } } },
  inspect = function() return { version = '1', signed_in = true, models = { { name = 'MODEL', tier = 3 } } } end"
mkdir -p ~/.config/swarm/connectors/codecs
sed -n '/^return {/,/^}/p' "$2/docs/sessions.md" >~/.config/swarm/connectors/codecs/work.lua

mkdir -p workflows ~/project ~/.local/share/bash-completion/completions
cat >fix.lua <<'LUA'
local inputs = swarm.inputs { rounds = { type = "integer", default = 12 } }
swarm.workflow { allow = { write = "out/**", network = true }, gates = { sane = { check = { "true" } } } }
for round = 1, inputs.rounds do swarm.exec({ "sh", "-c", "mkdir -p out; seq 3 > out/" .. round }, { write = "out/**" }) end
return swarm.cas.put("kept")
LUA
echo 'Fix the parser.' >task.md
echo '{"speaker":"user","words":"Hello"}' | tee history.jsonl >~/.my-agent/74c56bd4-b4cc-4666-a1b9-e4e3b2cb7f4d.jsonl
cp "$2/tests/integration/importing/release.yaml" jobs.yaml
cp "$2/tests/integration/importing/links.json" sweep.json
echo 'return 1' >workflows/release.lua
echo 'require("swarm.test").case("a quota", function() end)' >workflows/quota_test.lua
git add -A
git commit -qm third
git tag v1
git tag v2
git clone -q . ../team-workflows
git clone -q --bare . ~/team/workflows.git

# start LUA FLAG...: sets $run to a new run, once that has ended or waits for someone.
start() {
  run=$(swarm script - "${@:2}" --detach <<<"$1")
  swarm wait "$run"
}

# finish FLAG...: sets $run to a new run of fix.lua.
finish() {
  rm -rf out
  run=$(swarm script fix.lua --allow network "$@" --detach)
  REF=$(swarm wait "$run" | head -n 1)
}

prepare() {
  local approval='swarm.workflow { allow = { external = { "true" } } } local push = { "true" }'
  case $1 in
  'swarm resume last' | 'swarm undo'* | 'swarm wait'*--timeout* | 'swarm test --replay'*) finish ;;
  *'git apply'* | *'swarm apply'*) finish --stage ;;
  'swarm approve last' | 'swarm reject last') start "$approval swarm.exec(push, { external = true })" ;;
  'swarm approve'* | 'swarm reject'*) start "$approval swarm.map({ 1, 2 }, function() swarm.exec(push, { external = true }) end)" ;;
  'swarm answer'*) start 'swarm.map({ 1, 2, 3 }, function() swarm.ask("Which?", { choices = { "staging", "skip" } }) end)' ;;
  'swarm steer'*) start 'swarm.ask("Go on?") return swarm.steering()' ;;
  'swarm cancel'*--effect*)
    run=$(swarm script - --detach <<<'for _ = 1, 11 do swarm.now() end swarm.exec({ "sleep", "300" }, { try = true })')
    grep -q 'sleep 300' < <(swarm runs events "$run" --follow)
    ;;
  'swarm cas diff'*) CHANGE=$(swarm script - <<<'swarm.workflow { allow = { write = "new" } }
    return swarm.isolate(function() swarm.fs.write("new", "x") end).ref') ;;
  'swarm lib add'*--rev*) swarm lib remove team ;;
  'swarm session continue'*) session=$(swarm session list | head -n 1 | cut -d ' ' -f 1) ;;
  esac
}

example() {
  local hello='{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}'
  prepare "$1"
  case $1 in
  'swarm tui'*) script -qec "$1" ~/screen <<<q ;;
  'swarm setup' | 'swarm integrate install' | 'swarm integrate remove') script -qec "$1" ~/screen <<<$'y\ny\ny' ;;
  'swarm mcp'*) eval "$1" <<<'{"jsonrpc":"2.0","id":1,"method":"initialize","params":'"$hello}" ;;
  *) eval "$1" ;;
  esac
}
