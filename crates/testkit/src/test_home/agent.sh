# The tests' agent. It keeps each message as $ROOT/heard/TASK.TURN, and on every turn runs the
# task's first message as a script.
TURN=1
while [ -e "$ROOT/heard/$INSPAN_TASK.$TURN" ]; do TURN=$((TURN + 1)); done
cat >"$ROOT/heard/.$INSPAN_TASK"
mv "$ROOT/heard/.$INSPAN_TASK" "$ROOT/heard/$INSPAN_TASK.$TURN"
export TURN
exec sh "$ROOT/heard/$INSPAN_TASK.1"
