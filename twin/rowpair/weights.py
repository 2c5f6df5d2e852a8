"""The single network's file: safetensors in half precision, with its recipe as metadata."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from twin.errors import InputError
from twin.rowpair.network import RowNetwork
from twin.rowpair.training import Recipe, seeded

SHIPPED = Path(__file__).with_name("rowpair.safetensors")


def write_weights(network: RowNetwork, recipe: Recipe, path: Path) -> None:
    """Save it. Equal weights and recipes give equal bytes."""
    halved = {name: weights.half() for name, weights in network.state_dict().items()}
    path.write_bytes(save(halved, {"recipe": json.dumps(asdict(recipe))}))


def read_weights(path: Path = SHIPPED) -> RowNetwork:
    """The network in a file, ready to estimate."""
    with seeded(0):
        network = RowNetwork()
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a readable file of row-pair weights; make one with `twin rowpair train`"
        ) from error
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise InputError(f"{path} holds weights that are not finite; train the network again")
    return network.eval()
