# Runs in the sandbox, on the private repository $1. It prints where that stands, an empty line, and
# a pack of the objects that only it has. $2 is the task's branch, and $3 the commit it started at.
export GIT_DIR="$1"
git rev-parse --git-dir >/dev/null || exit 3
state=$(
    echo "on $(git symbolic-ref --quiet HEAD)"
    echo "head $(git rev-parse --quiet --verify 'HEAD^{commit}')"
    echo "tip $(git rev-parse --quiet --verify "$2^{commit}")"
    echo "merge $(git rev-parse --quiet --verify 'MERGE_HEAD^{commit}')"
    rm -f "$1/index.lock"
    echo "index $(git write-tree 2>/dev/null)"
    git log --walk-reflogs --no-show-signature --format='stash %H %gs' refs/stash -- 2>/dev/null
    git log --walk-reflogs --no-show-signature --format='visited %H %gs' HEAD -- 2>/dev/null
)
printf '%s\n\n' "$state"
{
    printf '%s\n' "$state" | while read -r name id _; do
        [ "$name" = on ] || [ -z "$id" ] || echo "$id"
    done
    [ -z "$3" ] || echo "^$3"
} | git pack-objects --quiet --revs --local --stdout || exit 3
