#!/bin/sh
# A stand-in for an agent CLI, which plays every part in the manual. It knows a part by its prompt or its schema.

prompt=$(cat)
fix() { echo '// fixed' >>"$1"; }

case $prompt in
*'"concerns"'*) echo '{"ok":true,"summary":"Sound.","concerns":[]}' ;;
*'"action"'*)
  script="swarm.agent('Fix the parser.', { write = { 'src/lib.rs' } })"
  echo "{\"action\":\"script\",\"script\":\"$script\",\"more\":false,\"reason\":\"The parser is at fault.\"}"
  ;;
*'"choice"'*) echo '{"choice":"candidate 1","reason":"It is the simplest."}' ;;
*'You are migrating'*) fix src/a.js && echo '{"outcome":"migrated","note":""}' ;;
*'You are auditing'*) echo '{"findings":[],"read":["src/lib.rs"]}' ;;
*'You are reviewing a branch'*) echo '{"summary":"Sound.","findings":[]}' ;;
*'the rest of a review'* | *'Task: survey'*) echo '{"questions":[]}' ;;
*'Task: specify'*)
  echo '{"title":"A filter","sources":[],"requirements":[{"id":"R1","text":"It filters."}],
    "acceptance":[{"id":"A1","requirements":["R1"],"check":"cargo test"}],
    "slices":[{"id":"filter","task":"Add it.","requirements":["R1"],"files":["src/lib.rs"],"needs":[],"check":"cargo test"}]}'
  ;;
*'Task: slice'*) fix src/lib.rs && echo '{"summary":"Done.","complete":true,"findings":[],"blockers":[],"questions":[]}' ;;
*'risky files'*) echo '{"files":["src/lib.rs"]}' ;;
*'Fix greet.sh'*) sed -i s/Helo/Hello/ greet.sh && echo 'I fixed the typo.' ;;
*'tests pass'* | *'fails in this project'* | *' the parser'*) fix src/lib.rs && echo 'I fixed the parser.' ;;
*) echo 'All is well.' ;;
esac
