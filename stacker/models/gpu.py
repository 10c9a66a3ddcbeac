"""Where the learners that stand on PyTorch run."""

from importlib.util import find_spec


def torch_device(granted: str) -> str:
    """The granted device, or the CPU if PyTorch is not installed or cannot reach the card."""
    if granted == "cpu" or not find_spec("torch"):
        return "cpu"
    import torch

    return granted if torch.cuda.is_available() else "cpu"
