# The agent and the check of the chaos run. Each keeps records of its own for the audit.
records=$ROOT/records

# Every process of this run holds the lock, down to a grandchild in a session of its own.
exec 9>"$records/$INSPAN_TASK.lock"
flock -n 9 || echo "$INSPAN_TASK $1" >>"$records/shared"
[ ! -e "$INSPAN_HOME/inspan.db" ] || echo "$INSPAN_TASK $1" >>"$records/unconfined"
echo "$INSPAN_STEP" >>"$records/starts"
(setsid sleep 600 >/dev/null 2>&1 &)
sleep 0.1
if [ "$1" = check ]; then
    ! grep -qs '^[<=>]' shared || exit 1
    tree=$(git rev-parse HEAD:) && echo "$tree" >>"$records/passed"
    exit
fi

# The workspace is named after the task, which an attempt shares with its parent.
job=${INSPAN_WORKSPACE##*job-}
job=${job%%-*}
message=$(cat)
case $INSPAN_STEP:$message in
look:*) ;;
choose:*) echo '{"choice": "look"}' ;;
fork:*'The attempt `task-'*)
    attempt=${message#*'The attempt `'}
    echo "{\"choice\": \"${attempt%%'`'*}\"}"
    ;;
review:*)
    # It approves only work that has fixed its finding.
    verdict=changes
    grep -q fixed "job-$job" && verdict=approve && echo "$job" >>"$records/approved"
    echo "{\"verdict\": \"$verdict\", \"findings\": []}"
    ;;
*)
    touch "job-$job"
    case $message in *'A reviewer'*) echo fixed >"job-$job" ;; esac
    # Every fourth task adds a line to one file, so that some conflict.
    if [ $((job % 4)) = 0 ]; then
        { grep -sv '^[<=>]' shared; echo "$job"; } | sort -nu >"$records/$INSPAN_TASK.next"
        mv "$records/$INSPAN_TASK.next" shared
    fi
    # Every third lands by squash, and commits for itself, in the sandbox's own repository.
    if [ $((job % 3)) = 0 ]; then
        git add --all && git commit --quiet --message "job-$job"
    fi
    ;;
esac
sleep 0.1
