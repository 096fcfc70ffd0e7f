#!/bin/sh
# After a failed install, say so if the pinned PyTorch is the cause. Usage: explain_install.sh PYTHON
pin=$(grep '^torch==' constraints.txt)
if ! "$1" -m pip install -q --dry-run --no-deps --only-binary :all: "$pin" >/dev/null 2>&1; then
  system=$("$1" -c 'import platform as p; print("Python", p.python_version(), "on", p.platform())')
  cat >&2 <<EOF

make installs $pin, and pip finds no build of it for $system.
If you are online, PyTorch publishes none for this Python or this system. You can:
  - use another Python:   make clean; make PYTHON=python3.12 demo
  - or let pip choose the versions in an environment of your own, and run make there:
                          pip install -e '.[dev]'; make USE_ENV=/path/to/env demo
EOF
fi
exit 1
