# shellcheck shell=bash source=/dev/null
# What the manual takes its reader to have. The shell that follows a page runs this first, in an empty folder.
# $1 is the name of the page, and $2 the top of the repository.

unset SWARM_HOME
export NPM_TOKEN=made-up-token
mkdir -p ~/.config/swarm/connectors ~/.my-agent

# pool NAME [FIELDS]: a pool that runs the stand-in agent.
pool() {
  echo "return { command = { 'my-agent' }, family = '$1', tier = 3, ${2:-} }" >~/".config/swarm/connectors/$1.lua"
}
pool claude
pool codex
registers="register = function() return { file = '$HOME/settings.json', key = { 'swarm' }, value = { 1 } } end"
remembers="state = { '~/.my-agent' }, controls = { 'session', 'model' }, history = function(id) return id .. '.jsonl' end"

# A project whose tests fail until an agent has fixed src/lib.rs, a commit ahead of its origin.
project() {
  mkdir src lib
  touch Cargo.toml
  echo 'fn parse() {}' >src/lib.rs
  echo 'let a' >src/a.js
  echo 'a = 1' | tee src/a.py >lib/b.py
  git init -q --bare ~/origin
  git init -q
  git add -A
  git commit -qm first
  git remote add origin ~/origin
  git push -qu origin main
  echo 'let b' >>src/a.js
  git commit -qam second
}

case $1 in
tutorial.md | libraries.md) ;;
*) project ;;
esac

case $1 in
README.md) mkdir workflows && cp "$2/workflows/tour.lua" workflows ;;
agent-clis.md) pool opencode ;;
agents.md) pool claude "$registers" ;;
cli.md) . "$2/tests/integration/manual/help.sh" ;;
libraries.md) mkdir team-workflows && cd team-workflows && git init -q ;;
reports.md) swarm script fix ;;
sessions.md) pool mine "$remembers" ;;
esac
