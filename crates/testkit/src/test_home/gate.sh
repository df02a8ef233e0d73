#!/bin/sh
# Says that the gate $1 has been reached, and waits until the test opens it.
touch "$ROOT/gates/$1.reached"
while [ -d "$ROOT/gates" ] && [ ! -e "$ROOT/gates/$1.open" ]; do sleep 0.05; done
