# The agent and the check of the chaos run. Each keeps records of its own for the audit.
records=$ROOT/records

# Every process of this run holds the lock, down to a grandchild in a session of its own.
exec 9>"$records/$INSPAN_TASK.lock"
flock -n 9 || echo "$INSPAN_TASK $1" >>"$records/shared"
echo "$1" >>"$records/starts"
(setsid sleep 600 >/dev/null 2>&1 &)

sleep 0.1
if [ "$1" = check ]; then
    ! grep -qs '^[<=>]' shared || exit 1
    tree=$(git rev-parse HEAD:) && echo "$tree" >>"$records/passed"
    exit
fi

echo "$INSPAN_TASK" >"task-$INSPAN_TASK"
# Every fourth task adds a line to one file, so that some conflict.
if [ $((INSPAN_TASK % 4)) = 0 ]; then
    { grep -sv '^[<=>]' shared; echo "$INSPAN_TASK"; } | sort -nu >"$records/$INSPAN_TASK.next"
    mv "$records/$INSPAN_TASK.next" shared
fi
sleep 0.1
