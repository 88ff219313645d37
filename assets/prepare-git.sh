# shellcheck shell=sh
# Runs in a view, at a repository's top. $1 is a prefix for the lists of paths, and $2 the base folder.
g() { git -c 'safe.directory=*' -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.safecrlf=false -c core.compression=0 "$@"; }
trap '[ ! -d "$2" ] || rm -rf "$2"' EXIT
dir=$(g rev-parse --absolute-git-dir 2>/dev/null) || exit 0
[ ! -e "$dir/index.lock" ] || rm "$dir/index.lock"
[ ! -s "$1outside" ] || g update-index -z --skip-worktree --stdin <"$1outside"
[ -e "$1dirty" ] || exit 0
[ ! -s "$1flagged" ] || g update-index -z --force-remove --stdin <"$1flagged"
g update-index -z --force-write-index --add --remove --replace --stdin <"$1dirty"
[ ! -s "$1own" ] || g -C "$2" --git-dir="$dir" --work-tree=. update-index -z --add --remove --replace --stdin <"$1own"
tree=$(g write-tree)
old=$(g rev-parse -q --verify HEAD || true)
new=$(g -c user.name=swarm -c user.email=swarm@localhost commit-tree --no-gpg-sign ${old:+-p "$old"} -m 'Uncommitted work' "$tree")
# Writing the branch and HEAD also keeps the person's later commits from showing here.
g update-ref HEAD "$new"
: >>"$dir/HEAD"
[ -z "$old" ] || [ "$(g rev-parse "$old^{tree}")" != "$tree" ] || g update-ref HEAD "$old"
