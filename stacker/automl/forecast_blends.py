"""The blends that an automatic run makes of a forecast's zoo."""

from stacker import blends, features
from stacker.engine.competition_data import CompetitionData

# The rows of one backtest share their luck, so the pull towards equal weights must grow with their number.
_PENALTY_PER_ROW = 0.05


def blends_for_forecast(data: CompetitionData, linear_seconds: float) -> dict[str, tuple[blends.Blend, float]]:
    """The blends by name, each with its expected seconds. Weights sum to one, since past bias seldom lasts."""
    n_rows, n_covered = len(data.train), len(data.splits.covered)
    penalty, reading = _PENALTY_PER_ROW * n_covered, 3e-7 * n_rows * (len(data.splits.pairs) + 1)
    return {
        "blend_linear": (blends.Linear("simplex", penalty), linear_seconds),
        "blend_greedy": (blends.Greedy(steps=25, bags=4), 0.2 + linear_seconds),
        # Within one backtest the horizon is also the season, so this one is kept out of the mean of the blends.
        "blend_horizon": (
            blends.FWLS([features.Horizon()], "simplex", penalty),
            linear_seconds + reading + 5e-6 * n_covered,
        ),
    }
