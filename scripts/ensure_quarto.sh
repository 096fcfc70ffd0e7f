#!/bin/sh
# Usage: ensure_quarto.sh VERSION. Unless Quarto is on PATH, install it from conda-forge in .tools.
# Left to itself, nbdev would install it system-wide with sudo.
set -eu
command -v quarto >/dev/null && exit 0

if ! command -v micromamba >/dev/null; then
    echo "The docs need Quarto $1. Install it from quarto.org, or install micromamba" \
        "and make will fetch it." >&2
    exit 1
fi

echo "Installing Quarto $1 into .tools."
micromamba create -q -y -p "$PWD/.tools/quarto" -c conda-forge "quarto=$1"
mkdir -p .tools/bin
# This build finds its parts through variables that only an activated environment sets.
cat >.tools/bin/quarto <<'WRAPPER'
#!/bin/sh
exec micromamba run -p "$(cd "$(dirname "$0")/../quarto" && pwd)" quarto "$@"
WRAPPER
chmod +x .tools/bin/quarto
