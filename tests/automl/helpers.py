def entries(comp):
    """The zoo entries that have a model on the leaderboard."""
    return {candidate.name.removeprefix("auto_").rpartition("_")[0] for candidate in comp.select("auto_*")}


def started(comp):
    """The spec and folds of each job that the competition's simulated workers were given."""
    return comp.opened.session.workers.started
