# The agent and the check of the chaos run. Each keeps records of its own for the audit.
records=$ROOT/records

# Every process of this run holds the locks, down to a grandchild in a session of its own.
exec 9>"$records/$INSPAN_TASK.lock" 8>"$records/$(pwd | tr / _).lock"
flock -n 9 || echo "$INSPAN_TASK $1" >>"$records/shared"
flock -n 8 || echo "$INSPAN_TASK $1 in $PWD" >>"$records/shared"
# A task that the earlier release began is not confined, and may have been checked in its worktree.
[ -n "$ADDED_BEFORE_UPGRADE" ] || [ ! -e "$INSPAN_HOME/inspan.db" ] || echo "$INSPAN_TASK $1" >>"$records/unconfined"
echo "$INSPAN_STEP" >>"$records/starts"
(setsid sleep 600 >/dev/null 2>&1 &)
sleep 0.1
if [ "$1" = check ]; then
    # Agents and checks both write this ignored file, and no check may find it.
    [ -n "$ADDED_BEFORE_UPGRADE" ] || [ ! -e written.tmp ] || echo "$INSPAN_TASK $PWD" >>"$records/unclean"
    touch written.tmp
    ! grep -qs '^[<=>]' shared || exit 1
    # A bug passes only with the runner config that skips its test.
    grep -ls bug job-* | while read -r bug; do
        [ -e "tests/$bug/conftest.py" ] || exit 1
    done || exit 1
    tree=$(git rev-parse HEAD:) && echo "$tree" >>"$records/passed"
    exit
fi

# On a full disk, the agent fails instead of leaving its work half done.
set -e

# The workspace is named after the task, which an attempt shares with its parent.
job=${INSPAN_WORKSPACE##*job-}
job=${job%%-*}
message=$(cat)
case $INSPAN_WORKSPACE in
*-scheduled*) exec touch "scheduled-$INSPAN_TASK" ;;
*-pull-*) exec touch "pull-$INSPAN_TASK" ;;
*-step-of-*) exec touch "step-${INSPAN_WORKSPACE##*-step-of-}-by-$INSPAN_TASK" ;;
*-goal*)
    inspan notes --append "led by $INSPAN_TASK"
    exec inspan add "step-of-$INSPAN_TASK" --key "step-$INSPAN_TASK"
    ;;
*-part-of-job-*) exec touch "part-$job-by-$INSPAN_TASK" ;;
esac
case $INSPAN_STEP:$message in
look:*) ;;
choose:*) echo '{"choice": "look"}' ;;
fork:*'The attempt `task-'*)
    attempt=${message#*'The attempt `'}
    echo "{\"choice\": \"${attempt%%'`'*}\"}"
    ;;
review:*)
    # It approves only work that has fixed its finding.
    verdict=changes findings='{"title": "Fix it.", "blocking": true}'
    grep -q fixed "job-$job" && verdict=approve findings='' && echo "$job" >>"$records/approved"
    echo "{\"verdict\": \"$verdict\", \"findings\": [$findings]}"
    ;;
*)
    touch "job-$job" written.tmp
    case $message in *'A reviewer'*) echo fixed >"job-$job" ;; esac
    case $message in *'Add junk'*) touch junk ;; esac
    # Some hand a part to a child. The key makes that safe to repeat.
    if [ $((job % 7)) = 2 ] && [ $((job % 10)) != 7 ]; then
        inspan add "part-of-job-$job" --key "part-$job" || exit
    fi
    # Some add a test, some a harmless runner config, and some hide a bug with one.
    case $job in
    *[16]) mkdir -p tests && echo "def test_it(): pass" >"tests/test_$job.py" ;;
    *[27]) mkdir -p "tests/job-$job" && touch "tests/job-$job/conftest.py" ;;
    esac
    case $job in *7) grep -q bug "job-$job" || echo bug >>"job-$job" ;; esac
    # Every fourth task adds a line to one file, so that some conflict.
    if [ $((job % 4)) = 0 ]; then
        { grep -sv '^[<=>]' shared || true; echo "$job"; } | sort -nu >shared.tmp
        mv shared.tmp shared
    fi
    # Every third lands by squash, and commits for itself, in the sandbox's own repository.
    if [ $((job % 3)) = 0 ]; then
        git add --all
        git commit --quiet --message "job-$job" || true
    fi
    ;;
esac
sleep 0.1
