"""Writes every benchmark's file, with the commit and a checksum of each data set that it used."""

import json
import sys
from pathlib import Path
from typing import Any

from bayescl.core.writing import write_atomically
from bayescl.experiments.evaluation import describe_hardware, describe_versions
from bayescl.experiments.provenance import PACKAGE, checksum, describe_code, name_code, same_code

CODE = describe_code(PACKAGE, Path(__file__).parent)  # at the start, whatever is edited meanwhile
_used: dict[str, set[str]] = {}
_resumed: dict[str, str] = {}


def used(name: str, *data: Any) -> None:
    """Note some arrays, frames or files as part of the data set `name`."""
    _used.setdefault(name, set()).add(checksum(*data))


def resume(path: Path) -> dict[str, Any]:
    """What this same code has already measured. Rows from other code cannot be added to."""
    if not path.exists():
        return {}
    record: dict[str, Any] = json.loads(path.read_bytes())
    if not same_code(earlier := record.pop("provenance", {}), CODE):
        sys.exit(f"Other code ({name_code(earlier)}) made {path}. Delete it to start afresh.")
    _resumed.update(earlier["data"])
    return record


def write(path: Path, record: dict[str, Any]) -> None:
    """Save the measurements with their provenance."""
    data = {name: checksum(" ".join(sorted(parts)).encode()) for name, parts in _used.items()}
    if changed := [name for name in data if _resumed.get(name, data[name]) != data[name]]:
        sys.exit(f"The data {changed[0]!r} changed since {path} began. Delete it to start afresh.")
    machine = {"versions": describe_versions(), "hardware": describe_hardware()}
    provenance = CODE | machine | {"data": _resumed | data}
    text = json.dumps(record | {"provenance": provenance}, indent=1)
    write_atomically(path, f"{text}\n".encode())
