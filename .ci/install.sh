#!/bin/sh
# Installs inspan, with its man pages and completions, under ~/.local or $INSPAN_PREFIX.
# $INSPAN_DOWNLOADS names another place that has the release's files.
set -eu

fail() {
    printf 'inspan was not installed: %s\n' "$*" >&2
    exit 1
}

# All is in a function, so that a download of this script that is cut short runs nothing.
main() {
    downloads=${INSPAN_DOWNLOADS:-@DOWNLOADS@}
    prefix=${INSPAN_PREFIX:-$HOME/.local}
    case "$(uname -s) $(uname -m)" in
    "Linux x86_64") name=inspan-x86_64-unknown-linux-musl ;;
    "Linux aarch64") name=inspan-aarch64-unknown-linux-musl ;;
    "Darwin x86_64") name=inspan-x86_64-apple-darwin ;;
    "Darwin arm64") name=inspan-aarch64-apple-darwin ;;
    *) fail "there is no build for $(uname -sm). Build it from its source, with cargo." ;;
    esac
    command -v curl >/dev/null || fail "curl is missing. Install it, and run this again."

    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    for file in $name.tar.gz SHA256SUMS; do
        curl --fail --silent --show-error --location --output "$scratch/$file" "$downloads/$file" ||
            fail "$downloads/$file cannot be downloaded. Check your network, and run this again."
    done
    if command -v sha256sum >/dev/null; then sum=sha256sum; else sum="shasum -a 256"; fi
    (cd "$scratch" && grep -qxF "$($sum $name.tar.gz)" SHA256SUMS) ||
        fail "$name.tar.gz does not match its checksum. Run this again."
    tar -xzf "$scratch/$name.tar.gz" -C "$scratch"

    # The binary is renamed into place, as a daemon may be running the old one.
    { mkdir -p "$prefix/bin" && cp -R "$scratch/$name/share" "$prefix" &&
        cp "$scratch/$name/inspan" "$prefix/bin/.inspan.new" && mv -f "$prefix/bin/.inspan.new" "$prefix/bin/inspan"; } ||
        fail "$prefix cannot be written to. Set INSPAN_PREFIX to another directory."

    printf 'Installed %s in %s/bin.\n' "$("$prefix/bin/inspan" --version)" "$prefix"
    case ":$PATH:" in
    *":$prefix/bin:"*) echo "Try it: inspan demo" ;;
    *) echo "Add that directory to your PATH, and try it: inspan demo" ;;
    esac
}

main
