"""A panel of experts with other constants, for the benchmarks that vary them."""

from dataclasses import replace
from typing import Any

from bayescl.methods.conjugate.experts.panel import Panel


def with_constants(panel: Panel, **constants: Any) -> Panel:
    """The panel with each constant changed, in itself or in the experts that have it."""
    parts: list[Any] = [panel, *panel.experts]
    if unknown := constants.keys() - {name for part in parts for name in vars(part)}:
        raise ValueError(f"The panel has no constant {unknown.pop()}.")
    changed, *experts = (
        replace(part, **{name: v for name, v in constants.items() if name in vars(part)})
        for part in parts
    )
    return Panel(**vars(changed) | {"experts": tuple(experts)})
