# The demo's scripted agent. Its message arrives on standard input.
case $(cat) in
"Add a farewell")
    echo 'echo "Goodbye' >farewell.sh
    echo "Added farewell.sh."
    ;;
"The check"*)
    echo 'echo "Goodbye"' >farewell.sh
    echo "Closed the quote that the check tripped over."
    ;;
"Greet in French")
    echo French >>languages.txt
    echo "Added French."
    ;;
"Greet in German")
    echo German >>languages.txt
    echo "Added German."
    ;;
*conflict*)
    kept=$(grep -v '^[<=>]' languages.txt)
    echo "$kept" >languages.txt
    echo "Kept both languages."
    ;;
"Write a README")
    # The turn lasts until the daemon has been killed.
    while [ -d "$HOME" ] && [ ! -e "$HOME/go-on" ]; do sleep 0.1; done
    echo "# Greetings" >README.md
    echo "Wrote README.md."
    ;;
*)
    echo "Seen in run $INSPAN_RUN." >>"notes-$INSPAN_TASK.txt"
    echo "I am only a script, so I made a note of it."
    ;;
esac
