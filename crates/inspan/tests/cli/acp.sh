# An ACP agent. Each prompt costs a dollar and 1,100 tokens, and adds a line to a file of the task's.
# One that says GATE waits at a gate once it has been paid for. With $LIMITED, each meets a 429.
answer() { echo "{\"id\":$id,$1}"; }
update() { echo "{\"method\":\"session/update\",\"params\":{\"update\":{\"sessionUpdate\":$1}}}"; }

while read -r frame; do
    id=${frame#*\"id\":}
    id=${id%%,*}
    case $frame in
    *'"initialize"'*)
        echo '{"method":"from/the/future"}'
        answer "\"result\":{\"agentCapabilities\":{\"loadSession\":${LOADS:-true}}}"
        ;;
    *session/new* | *session/load*) answer '"result":{"sessionId":"s"}' ;;
    *session/prompt*)
        printf '%s\n' "$frame" >>"$ROOT/prompts"
        if [ -n "$LIMITED" ]; then
            answer '"error":{"code":429,"message":"slow down"}'
            continue
        fi
        echo turn >>"turns-$INSPAN_TASK"
        update '"agent_message_chunk","content":{"text":"Rate limit reached, says the model."}'
        update "\"usage_update\",\"cost\":{\"currency\":\"USD\",\"amount\":$(($(wc -l <"turns-$INSPAN_TASK")))}"
        case $frame in *GATE*) gate "turn$INSPAN_TASK" ;; esac
        answer '"result":{"stopReason":"end_turn","usage":{"inputTokens":1000,"outputTokens":100}}'
        ;;
    esac
done
