set -e
found='' missing='' new_locks=''
run() { printf '$ %s\n' "$*"; "$@"; }
have() {
  if command -v "$1" >/dev/null; then found=yes; else missing="$missing $1"; return 1; fi
}
leave_no() { [ -e "$1" ] || new_locks="$new_locks /$1 "; }
finish() {
  for program in $missing; do echo "The project uses $program, which is not on PATH. Install it." >&2; done
  [ -n "$found" ] || exit 127
}
# What the project does not ignore is made to ignore itself, so that it is never taken for work.
tidy() {
  git -c core.quotePath=false ls-files --others --exclude-standard --directory | while IFS= read -r path; do
    case /$path in
      */node_modules/ | *.egg-info/ | */__pycache__/ | /.venv/ | /target/ | /.bundle/) echo '*' >"$path.gitignore" ;;
      *) case $new_locks in *" /$path "*) rm -f "$path" ;; esac ;;
    esac
  done
}
trap tidy EXIT
