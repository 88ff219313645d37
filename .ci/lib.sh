# shellcheck shell=bash
# Shared by the scripts in this folder, which run from the top of the repository.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/swarm-ci

is_root() { [ "$(id -u)" = 0 ]; }

# Many tests wait on a timer or a process, so one thread for each core would leave cores idle.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((2 * $(nproc)))}

step() { printf '\n== %s  %s\n' "$(date +%T)" "$*" >&2; }

# Whether a step that needs root can run. If it cannot, says so.
as_root() { is_root || { echo "Skipped: this needs root." >&2 && return 1; }; }

# apt_install PROGRAM:PACKAGE...: installs the packages whose programs are missing.
apt_install() {
  local pair missing=()
  for pair; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} != 0 ] || return 0
  is_root || { echo "Install these packages first: ${missing[*]}" >&2 && return 1; }
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_once NAME INSTALLER PIN...: runs `INSTALLER $cache/NAME PIN...`, unless those pins are there already.
install_once() {
  local dir=$cache/$1 installer=$2
  shift 2
  [ "$(cat "$dir/pins" 2>/dev/null)" != "$*" ] || return 0
  rm -rf "$dir"
  mkdir -p "$cache"
  "$installer" "$dir" "$@"
  echo "$*" >"$dir/pins"
}

from_conda() { micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"; }

from_npm() { npm install --ignore-scripts --no-audit --no-fund --prefix "$@"; }

# Debian's is too old for the agent CLIs.
use_node() {
  install_once node from_conda nodejs=22.22.3
  PATH=$cache/node/bin:$PATH
}

# The tools of `projects::real_tools`.
use_project_tools() {
  apt_install make:make
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || apt_install ensurepip:python3-venv
  install_once project-tools from_conda pnpm=10.33.0 yarn=4.13.0 nodejs=22.22.3 uv=0.12.21 poetry=2.5.1 \
    go-nocgo=1.26.3 cmake=4.4.4 redis-server=8.8.0
  install_once bun from_conda bun=1.3.11
  PATH=$cache/project-tools/bin:$cache/bun/bin:$PATH
}

# Sets `tests` to the integration test binary, and SWARM_TEST_BINARY to the program that it tests.
build_tests() {
  local built
  built=$(cargo test --locked --no-run --message-format json-render-diagnostics)
  # shellcheck disable=SC2034
  tests=$(jq -r 'select(.target.name == "integration").executable' <<<"$built")
  SWARM_TEST_BINARY=$(jq -r 'select(.target.kind == ["bin"] and (.profile.test | not)).executable' <<<"$built")
  export SWARM_TEST_BINARY
}

# require_tests FILTER...: each must match a test, so that a rename cannot take tests out of a round unnoticed.
require_tests() {
  local filter
  for filter; do
    "$tests" --list "$filter" | grep ': test$' >/dev/null || { echo "No test matches: $filter" >&2 && return 1; }
  done
}

# run_tests TESTS ARGUMENT...: a filter that matches no test is a failure.
run_tests() {
  "$@" --list | grep ': test$' >/dev/null || { echo "No test matches: $*" >&2 && return 1; }
  "$@" --quiet
}
