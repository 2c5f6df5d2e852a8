"""A network with its card, and the safetensors file that holds both. Nothing is unpickled."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from twin.errors import InputError
from twin.registration.cnn.card import Card
from twin.registration.cnn.features import FeatureNetwork
from twin.registration.cnn.network import Network
from twin.registration.cnn.recipe import NAMES, Recipe
from twin.registration.cnn.regressors import (
    SubtractionNetwork,
    TwoBranchNetwork,
    UnsupervisedNetwork,
)

_KEY = "pmc-twin"
_MEND = f"name a model.safetensors written by `twin train`, or one of: {', '.join(NAMES)}"
_REGRESSORS: dict[str, Callable[..., Network]] = {
    "two-branch": TwoBranchNetwork,
    "subtraction": SubtractionNetwork,
    "unsupervised": UnsupervisedNetwork,
}


@dataclass(frozen=True, eq=False)
class Model:
    """A network, and what it is made for."""

    network: Network
    card: Card

    def write(self, path: Path) -> None:
        """Save it. Equal models give equal bytes."""
        write_tensors(path, self.network.state_dict(), "model", self.card.model_dump_json())


def new_network(recipe: Recipe, matrix: tuple[int, int, int]) -> Network:
    """The untrained network. The caller's random state is left as it was."""
    # glibc keeps freed memory up to twice the largest block that it has unmapped (see mallopt).
    # Without this, every pass returns its tensors to the system, and a third of it is page faults.
    torch.empty(30 << 20, dtype=torch.uint8)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(recipe.seed)
        if recipe.model == "features":
            return FeatureNetwork(recipe.width, recipe.depth)
        return _REGRESSORS[recipe.model](matrix, recipe.width, recipe.depth, recipe.dense)


def load_model(model: str | Path, device: torch.device) -> Model:
    """A shipped model by name, or a file. It is read once in a process, unless it changes."""
    shipped = Path(__file__).with_name("weights") / f"{model}.safetensors"
    path = model if isinstance(model, Path) else shipped
    if not path.is_file():
        raise InputError(f"{path}: no such file; {_MEND}")
    found = path.stat()
    return _load(path.absolute(), (found.st_ino, found.st_size, found.st_mtime_ns), device)


@lru_cache(maxsize=8)
def _load(path: Path, version: tuple[int, ...], device: torch.device) -> Model:
    tensors, text = read_tensors(path, "model", _MEND)
    try:
        card = Card.model_validate_json(text)
        network = new_network(card.recipe, card.matrix)
        network.load_state_dict(tensors)
    except (ValidationError, RuntimeError) as error:
        raise InputError(
            f"{path}: it was written by another version of pmc-twin; train it again with this one"
        ) from error
    return Model(network.to(device).eval().requires_grad_(False), card)


def write_tensors(path: Path, tensors: dict[str, Tensor], holds: str, text: str) -> None:
    """Write tensors, with a text and a checksum of both."""
    plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    entry = {"holds": holds, "text": text, "sha256": _checksum(plain, text)}
    # safetensors writes several entries in any order, so there is only one.
    path.write_bytes(safetensors.torch.save(plain, {_KEY: json.dumps(entry)}))


def read_tensors(path: Path, holds: str, mend: str) -> tuple[dict[str, Tensor], str]:
    """What `write_tensors` wrote."""
    try:
        with safe_open(path, "pt") as saved:
            entry = json.loads((saved.metadata() or {}).get(_KEY, "{}"))
            if not isinstance(entry, dict) or entry.get("holds") != holds:
                raise InputError(f"{path}: it is not a {holds} of pmc-twin; {mend}")
            tensors = {name: saved.get_tensor(name).clone() for name in list(saved.keys())}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path}: not a whole safetensors file ({error}), and a pickle, as torch.save writes, "
            f"is never loaded; {mend}"
        ) from error
    text = str(entry.get("text"))
    if entry.get("sha256") != _checksum(tensors, text):
        raise InputError(f"{path}: it is damaged, for its checksum does not match; {mend}")
    return tensors, text


def _checksum(tensors: dict[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
