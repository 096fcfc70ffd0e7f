"""The Kalman learners' defaults, each varied alone on made-up streams and on first fifths.

Run `python -m benchmarks.stream_defaults` from the repository's root.
"""

from pathlib import Path
from typing import Any
from unittest.mock import patch

from bayescl import KalmanCL, KalmanRegressor, prequential
from bayescl.encoders import streams as stream_encoder
from bayescl.methods.kalman import local_noise, tracking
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


NOISE = {  # the drift and the prior variance of the filter for the local noise
    "default": (local_noise._DRIFT, local_noise._PRIOR_VARIANCE),
    "stiffer": (1e-5, 0.3),
    "looser": (1e-3, 2.0),
}


def day_ahead(X: Any, y: Any, drift: float, variance: float) -> dict[str, float]:
    """The NLL on bike sharing, and the coverage at the worst hour."""
    with patch.multiple(local_noise, _DRIFT=drift, _PRIOR_VARIANCE=variance):
        stream: Any = prequential(KalmanRegressor(random_state=0), X, y, batch_size=24)[500:]
    inside = (stream.interval[:, 0] <= stream.y) & (stream.y <= stream.interval[:, 1])
    worst = min(inside[X[stream.rows, 3] == hour].mean() for hour in range(24))
    return {"nll": stream.nll, "worst_hour": worst}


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
    noise = {name: day_ahead(*streams["Bike sharing"], *own) for name, own in NOISE.items()}
    write(OUT, {"streams": report, "noise": noise})


if __name__ == "__main__":
    main()
