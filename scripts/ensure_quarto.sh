#!/bin/sh
# Usage: ensure_quarto.sh VERSION. Unless Quarto is on PATH, install it from conda-forge and put a
# launcher in .tools/bin. Left to itself, nbdev would install it system-wide with sudo.
set -eu
quarto --version >/dev/null 2>&1 && exit 0

if ! command -v micromamba >/dev/null; then
    echo "The docs need Quarto $1. Install it from quarto.org, or install micromamba" \
        "and make will fetch it." >&2
    exit 1
fi

# Outside the checkout, because this build of Quarto fails under a path with a space in it.
prefix="${XDG_CACHE_HOME:-$HOME/.cache}/bayescl-dev/quarto-$1"
if ! micromamba run -p "$prefix" quarto --version >/dev/null 2>&1; then
    echo "Installing Quarto $1 into $prefix."
    micromamba create -q -y -p "$prefix" -c conda-forge "quarto=$1"
fi

# It finds its parts through variables that only an activated environment sets.
mkdir -p .tools/bin
printf '#!/bin/sh\nexec micromamba run -p "%s" quarto "$@"\n' "$prefix" >.tools/bin/quarto
chmod +x .tools/bin/quarto
