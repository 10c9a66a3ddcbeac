"""What `stacker show` prints. All of it is Python, so it can be saved as the start of a recipe."""

from stacker.candidate import Candidate
from stacker.competition import Competition
from stacker.store import Workspace

_MAX_WIDTH = 200


def _facts(candidate: Candidate) -> dict[str, object]:
    record = candidate.record
    facts: dict[str, object] = {"name": candidate.name, "kind": f"{record.kind}, {record.family}"}
    if record.score is not None:
        facts[candidate.opened.setup.metric.name] = f"{record.score:.6g}"
        facts["by fold"] = ", ".join(f"{score:.6g}" for score in candidate.fold_scores)
    facts |= {"failed": record.error and record.error.splitlines()[0], "flags": "; ".join(record.flags)}
    facts |= {"seconds": f"{record.seconds:.1f}", "rounds": record.rounds, "steps": ", ".join(record.features)}
    facts = {label: value for label, value in facts.items() if value}
    facts |= {f"setting {name}": value for name, value in record.params.items()}
    weights = getattr(candidate, "mean_weights", {})
    return facts | {f"weight of {name}": f"{weight:.3g}" for name, weight in weights.items()}


def find_candidate(comp: Competition, name: str | None) -> Candidate:
    """As `comp.resolve`, but also one whose predictions are stale, since its code is how to make it again."""
    if name is not None and (entry := comp.store.entries().get(name)):
        return Candidate(name, entry[1], comp.opened)
    return comp.resolve(name)


def print_candidate(candidate: Candidate) -> None:
    """Print a candidate's scores and settings as comments, and then its code."""
    code, facts = candidate.code(), _facts(candidate)
    store = candidate.opened.store
    where = f"{str(store.workspace)!r}, competition={Workspace(store.workspace).names()[store.key]!r}"
    facts["to run it here"] = f"import stacker; comp = stacker.Competition.open({where})"
    width = max(map(len, facts))
    for label, value in facts.items():
        line = "".join(filter(str.isprintable, f"# {label:{width}}  {value}"))
        print(line if len(line) <= _MAX_WIDTH else f"{line[:_MAX_WIDTH]}...")
    print(f"\n{code}", end="")
