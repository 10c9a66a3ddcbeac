"""A pretrained text model: finding its files, and running it. `transformers` is imported only to run one."""

import hashlib
import os
import timeit
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import astuple, dataclass
from functools import cache, lru_cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from stacker.core import StackerError, log, require

_LIBRARIES = ("torch", "transformers")
_SETTINGS = ["*.json", "*.txt", "*.model"]
# The first of these that a model has. Neither can run code: PyTorch loads the second as bare tensors.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
# Texts are padded to a multiple of this many tokens, and a batch holds about that many tokens in all.
_PAD_TO, _BATCH_TOKENS = 8, 256
_LOCK = RLock()


def model_folder(model: str) -> Path:
    """The folder itself, or that of a model on the Hugging Face hub, which is downloaded unless it is cached."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    for library in _LIBRARIES:
        if not find_spec(library):
            require(library, "text")
    folder = Path(model) if os.path.isdir(model) else _snapshot(model)  # noqa: PTH112
    if not _is_complete(folder):
        raise StackerError(
            f"The text model {model!r} lacks config.json, its weights or its tokenizer. "
            "Name a model for the transformers library, or a folder in which save_pretrained wrote both."
        )
    return folder


def _first_found(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def _is_complete(folder: Path) -> bool:
    return all(_first_found(folder, patterns) for patterns in (["config.json"], _WEIGHTS, _VOCABULARIES))


def _snapshot(name: str) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(weights: str, **options: Any) -> Path:
        return Path(snapshot_download(name, allow_patterns=[*_SETTINGS, weights], ignore_patterns="*/*", **options))

    for weights in _WEIGHTS:
        with suppress(OSError, ValueError):
            if _is_complete(folder := fetch(weights, local_files_only=True)):
                return folder
    try:
        for weights in _WEIGHTS:
            if _is_complete(folder := fetch(weights)):
                break
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise StackerError(
            f"The text model {name!r} is no folder, and cannot be downloaded from the Hugging Face hub ({cause}). "
            "Check the name. Without a network, name a folder that holds the model."
        ) from error
    log.info("Downloaded %s to %s.", name, folder)
    return folder


def model_files(folder: Path) -> list[Path]:
    """The files that decide what the model in a folder computes."""
    kinds = ["config.json"], ["tokenizer_config.json"], _WEIGHTS, _VOCABULARIES
    return [file for patterns in kinds for file in _first_found(folder, patterns)]


def _digest_of(folder: Path) -> str:
    files = [(file.name, _file_digest(file, file.stat().st_mtime_ns)) for file in model_files(folder)]
    return hashlib.sha256(repr(files).encode()).hexdigest()[:20]


@cache
def _file_digest(file: Path, changed: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class Embedder:
    """All that decides a text's vector, so that new rows are embedded as the training rows were.

    model : its name on the hub, or its folder
    digest : of its files
    layers : how many of its layers are run, from the bottom; `None` for all
    """

    model: str
    digest: str
    versions: tuple[tuple[str, str], ...]
    layers: int | None
    max_tokens: int
    bfloat16: bool

    @classmethod
    def of(cls, model: str, layers: int | None, max_tokens: int, bfloat16: bool) -> "Embedder":
        digest = _digest_of(model_folder(model))
        versions = tuple((name, metadata.version(name)) for name in _LIBRARIES)
        return cls(model, digest, versions, layers, max_tokens, bfloat16)

    @property
    def key(self) -> str:
        """What its vectors are cached under. Where the model lies is no part of it."""
        return hashlib.sha256(repr(astuple(self)[1:]).encode()).hexdigest()[:20]

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text's first tokens."""
        with _LOCK:
            tokenizer, config = _tokenizer_and_config(self.model, self.digest)
            # Some models keep two positions for padding.
            positions = getattr(config, "max_position_embeddings", self.max_tokens + 2) - 2
            limit = min(self.max_tokens, tokenizer.model_max_length, positions)
            ids = tokenizer([text[: 16 * limit] for text in texts], truncation=True, max_length=limit)["input_ids"]
        return [each or [0] for each in ids]

    def __call__(self, texts: Sequence[str], device: str = "cpu") -> np.ndarray:
        """Float16 vectors: the mean over a text's tokens halfway up the layers that are run, and at their top.

        A text's length alone decides the shape of its batch, so its vector does not depend on the other texts.
        """
        tokens, by_length, vectors = self.tokens(texts), defaultdict(list), dict[int, np.ndarray]()
        for position, ids in enumerate(tokens):
            by_length[int(padded_length(len(ids)))].append(position)
        with _LOCK:
            network = _network(self.model, self.digest, self.layers, self.bfloat16, device)
        for length, positions in by_length.items():
            size = max(1, _BATCH_TOKENS // length)
            for start in range(0, len(positions), size):
                batch = positions[start : start + size]
                filled = [tokens[position] for position in np.resize(batch, size)]
                vectors.update(zip(batch, _pooled(network, filled, length), strict=False))
        return np.array([vectors[position] for position in range(len(texts))], np.float16)


def padded_length(n_tokens: int | np.ndarray) -> int | np.ndarray:
    return -(-n_tokens // _PAD_TO) * _PAD_TO


def _pooled(network: Any, tokens: list[list[int]], length: int) -> np.ndarray:
    import torch

    ids = torch.tensor([each + [0] * (length - len(each)) for each in tokens], device=network.device)
    mask = torch.tensor([[place < len(each) for place in range(length)] for each in tokens], device=network.device)
    with torch.inference_mode():
        states = network(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True).hidden_states
        sums = [(states[layer].float() * mask[:, :, None]).sum(dim=1) for layer in (len(states) // 2, -1)]
        return torch.hstack([torch.nn.functional.normalize(each) for each in sums]).cpu().numpy()


def is_bfloat16_faster() -> bool:
    """Whether this CPU multiplies bfloat16 much faster than float32. One without instructions for it is far slower."""
    import torch

    def seconds(dtype: torch.dtype) -> float:
        matrix = torch.ones(512, 512, dtype=dtype)
        return min(timeit.repeat(lambda: torch.nn.functional.linear(matrix, matrix), number=1, repeat=10))

    return 1.3 * seconds(torch.bfloat16) < seconds(torch.float32)


@contextmanager
def _loading(model: str) -> Iterator[Any]:
    """Yield `transformers`, kept quiet, and explain what it cannot load."""
    transformers = require("transformers", "text")
    verbosity, has_bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise StackerError(
            f"The text model {model!r} cannot be loaded ({cause}). Name a text encoder that the transformers library "
            "knows. Code that comes with a model is never run."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if has_bars:
            transformers.logging.enable_progress_bar()


@lru_cache(maxsize=1)
def _tokenizer_and_config(model: str, digest: str) -> tuple[Any, Any]:
    if _digest_of(folder := model_folder(model)) != digest:
        raise StackerError(f"The text model {model!r} has changed since training. Restore it, or train again.")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    with _loading(model) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return tokenizer, transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


@lru_cache(maxsize=1)
def _network(model: str, digest: str, layers: int | None, bfloat16: bool, device: str) -> Any:
    import torch

    config, folder = deepcopy(_tokenizer_and_config(model, digest)[1]), model_folder(model)
    if layers and layers > config.num_hidden_layers:
        raise StackerError(f"The text model {model!r} has {config.num_hidden_layers} layers, not {layers}.")
    config.num_hidden_layers = layers or config.num_hidden_layers
    # A model's settings could otherwise name attention kernels to download.
    options = {"trust_remote_code": False, "attn_implementation": "eager", "output_loading_info": True}
    with _loading(model) as transformers:
        dtype = torch.bfloat16 if bfloat16 else torch.float32
        network, found = transformers.AutoModel.from_pretrained(folder, config=config, dtype=dtype, **options)
        if missing := [name for name in found["missing_keys"] if not name.startswith(("pooler.", "decoder."))]:
            raise ValueError(f"its weights lack {min(missing)}")
    return (network.get_encoder() if config.is_encoder_decoder else network).to(device).eval()


def depth_of(embedder: Embedder) -> int:
    """The layers that the whole model has."""
    return int(_tokenizer_and_config(embedder.model, embedder.digest)[1].num_hidden_layers)
