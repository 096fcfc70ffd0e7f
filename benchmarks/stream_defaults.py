"""The Kalman learners' defaults, each varied alone on made-up streams and on first fifths.

Run `python -m benchmarks.stream_defaults` from the repository's root.
"""

from pathlib import Path
from typing import Any
from unittest.mock import patch

from bayescl import KalmanCL, KalmanRegressor, prequential
from bayescl.encoders import streams as stream_encoder
from bayescl.methods.kalman import tracking
from benchmarks.record import write
from benchmarks.stream_data import REAL, REGRESSION, made_up, real

OUT = Path("results/benchmarks/stream_defaults.json")
SETTINGS = {
    "n_features": (0, 64, 256),
    "prior_variance": (1.0, 100.0),
    "drift": (0, 0.003),
    "warm_up": (16,),
}
CONSTANTS = {
    "fading 0.98": (tracking, "FADING", 0.98),
    "fading 0.999": (tracking, "FADING", 0.999),
    "no filter with a fast constant": (tracking, "DRIFTS", tracking.DRIFTS[:4]),
    "no cosine basis": (stream_encoder, "_BASIS_SHARE", 0.0),
}


def main() -> None:
    whole = {name: real(name) for name in REAL}
    streams = {name: (X[: len(y) // 5], y[: len(y) // 5]) for name, (X, y) in whole.items()}
    streams |= made_up()

    def scores(**settings: Any) -> dict[str, float]:
        found = {}
        for name, (X, y) in streams.items():
            method = KalmanRegressor if name in REGRESSION else KalmanCL
            stream: Any = prequential(method(random_state=0, **settings), X, y)
            found[name] = round(stream.mae if name in REGRESSION else 100 * stream.accuracy, 3)
        return found

    report = {"default": scores()}
    for name, values in SETTINGS.items():
        report |= {f"{name}={value}": scores(**{name: value}) for value in values}
    for name, change in CONSTANTS.items():
        with patch.object(*change):
            report[name] = scores()
    print(*report.items(), sep="\n")
    write(OUT, report)


if __name__ == "__main__":
    main()
