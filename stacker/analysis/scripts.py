"""The script that makes a candidate again, put together from the code in the records under it."""

import ast
import inspect
import re
import textwrap
from typing import Any

from stacker import blends, features, models
from stacker.core import CandidateRef, StackerError
from stacker.engine.nodes import unpack
from stacker.engine.source_code import bracketed, code_of, code_of_spec
from stacker.engine.upgrades import made_with
from stacker.folds.plan import FoldPlan
from stacker.leaderboard.entries import present_names
from stacker.store import Record, Store
from stacker.store.records import Code

_REFERENCE = re.compile(r"\bcandidate_([0-9a-f]{6})\b")


def script(store: Store, name: str, record: Record, folds: FoldPlan | None = None) -> str:
    """Python that makes a candidate and all under it from `comp`, under the names that they have now."""
    writer = _ScriptWriter(store, folds)
    writer.add(record, name if name in store.aliases() else None, "candidate = ")
    public = sorted(line.split()[-1] for line in writer.imports if line.startswith("from stacker import "))
    others = (line for line in writer.imports if not line.startswith("from stacker import "))
    imports = sorted(others, key=lambda line: (line.startswith("from"), line))
    imports += [f"from stacker import {', '.join(public)}"] if public else []
    plan = f"{folds}, from seed {folds.keywords.get('seed', 0)}" if folds else store.about["n_folds"]
    data = "data and original data" if writer.uses_original else "data"
    opening = f"`comp` is a Competition on the same {data}. Metric: {store.about['metric']}. Folds: {plan}."
    if any("jobs=" in block for block in writer.blocks):
        opening += " jobs= is the cores that a model had. More are faster, and can shift its score a little."
    return "\n\n".join(["\n".join([_comment(opening), *imports]), *writer.blocks]) + "\n"


def _comment(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, 100, initial_indent="# ", subsequent_indent="# ", break_long_words=False)


class _ScriptWriter:
    """Collects a statement for each candidate, after those of the candidates that it rests on."""

    def __init__(self, store: Store, folds: FoldPlan | None) -> None:
        self.store, self.refits = store, bool(folds and folds.splits.needs_refit)
        self.imports: set[str] = set()
        self.blocks: list[str] = []
        self.uses_original = False
        self._aliases = store.aliases()
        self._present = present_names(self._aliases)
        self._names: dict[str, str] = {}
        self._last_setup: list[str] = []

    def add(self, record: Record, name: str | None = None, assignment: str = "") -> str:
        """Write a candidate, unless that is done, and return its name: the given one, if it still has that."""
        if record.key in self._names:
            return self._names[record.key]
        if name not in self._aliases or self._aliases[name].key != record.key:
            name = self._present.get(record.key, record.key)
        self._names[record.key] = name
        self.uses_original |= bool(record.original)
        members = [self.add(self._record(key), then) for then, key in record.members.items()]
        if record.kind == "import":
            self.blocks.append(self._import(record, name, assignment))
            return name
        code = record.code or self._code_of_format1(record, name)
        setup = list(code["definitions"])
        if code["functions"]:
            calls = "".join(f".with_features({function})" for function in code["functions"])
            setup.append(f"derived = comp{calls}")
        setup, arguments = ([_REFERENCE.sub(self._refer, text) for text in some] for some in (setup, code["arguments"]))
        if setup and setup != self._last_setup:
            self.blocks += setup
            self._last_setup = setup
        self.imports |= set(code["imports"])
        arguments += [bracketed("[", map(repr, members), "]")] if members and record.role != "map" else []
        arguments += [f"name={name!r}", *([f"seed={code['seed']}"] if code["seed"] or not members else [])]
        verb = f"{'derived' if code['functions'] else 'comp'}.{'blend' if members else 'train'}"
        verb = f"comp[{members[0]!r}].map" if record.role == "map" else verb
        comments = map(_comment, [*_remarks(record, self.store), *code["gaps"]])
        self.blocks.append("\n".join([*comments, bracketed(f"{assignment}{verb}(", arguments, ")")]))
        return name

    def _record(self, key: str) -> Record:
        if (record := self.store.record(key)) is None:
            raise StackerError(f"The record of {self.store.name_of(key)!r} is damaged. Rerun what made it.")
        return record

    def _refer(self, found: re.Match[str]) -> str:
        """The expression for a teacher or a meta-feature, given the start of its key."""
        keys = [key for key in self._present if key.startswith(found[1])]
        return f"comp[{self.add(self._record(keys[0]))!r}]" if keys else found[0]

    def _import(self, record: Record, name: str, assignment: str) -> str:
        """An import is added again from the workspace's own copy."""
        folder = self.store.folder.resolve() / "candidates" / record.key
        files = [None if record.is_unscored else str(folder / "oof.npy"), str(folder / "test.npy")]
        hints = [f"scale={'raw' if self.store.about['task'] == 'regression' else 'probability'!r}"]
        hints += ["folds='same'"] if record.folds in ("verified", "declared") and not record.is_unscored else []
        hints += ["trust=True"] if record.is_unscored or not record.flags else []
        call = bracketed(f"{assignment}comp.add(", [*map(repr, [name, *files]), *hints], ")")
        return "\n".join([*map(_comment, _remarks(record, self.store)), call])

    def _code_of_format1(self, record: Record, name: str) -> Code:
        """The code of a model from its pickled spec, and of a blend from its recorded parameters."""
        if record.kind == "blend":
            code = code_of([_blend_of(record, self.store)])
        elif packed := self.store.spec(record.key):
            with made_with(record.versions, repr(name)):
                code = code_of_spec(unpack(packed), (), self.refits)
        else:
            code = code_of([None])
        if code["arguments"] == ["None"]:
            code["arguments"] = [f"your_{record.kind}"]
            code["gaps"] = [f"Define `your_{record.kind}`. All that is known of it: {record.family} {record.params}."]
        plain = (self.store.present_columns() or {}).get("features", record.columns)
        if record.kind == "model" and (made := [column for column in record.columns if column not in plain]):
            code["gaps"].append(f"It needs the columns {made}. Add them with comp.with_features, as you did then.")
        code["gaps"].append("An earlier release made it, so this one may give another score.")
        return code


def _remarks(record: Record, store: Store) -> list[str]:
    """What to expect of a candidate's code."""
    if record.error:
        return [f"It failed: {record.error.splitlines()[0]}"]
    remarks = ["unscored" if record.score is None else f"{store.about['metric']} {record.score:.6g}"]
    if record.cut_short or record.params.get("cut_short"):
        after = f" after {record.rounds:,} rounds" if record.rounds else ""
        remarks.append(f"The clock cut it short{after}. This trains it in full, so its score will differ.")
    return remarks


def _blend_of(record: Record, store: Store) -> Any:
    """A built-in blend from its parameters, in which format 1 has objects as their `repr`; `None` if that fails."""
    try:
        kind = getattr(blends, record.family)
        given = {name: record.params[name] for name in inspect.signature(kind).parameters if name in record.params}
        given.pop("penalty", None)  # The recorded one is what the last fit chose.
        if "model" in given:
            given["model"] = _constructed(given["model"], models)
        if given.get("meta"):
            given["meta"] = [_meta_feature(text, record, store) for text in given["meta"]]
        return kind(**given)
    except (AttributeError, TypeError, ValueError, SyntaxError):
        return None


def _meta_feature(text: str, record: Record, store: Store) -> Any:
    if text in record.columns:
        return text
    keys = [key for key in record.needs or () if text.endswith(f"@{key[:6]}")]
    return CandidateRef(text[:-7], keys[0], store.key) if keys else _constructed(text, features)


def _constructed(text: str, package: Any) -> Any:
    """One of a package's classes, from a `repr` whose arguments are all literals."""
    call: Any = ast.parse(text, mode="eval").body
    if call.func.id not in package.__all__:
        raise ValueError(f"{text} is not built in")
    named = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
    return getattr(package, call.func.id)(*map(ast.literal_eval, call.args), **named)
