"""Races layers of real networks against eager PyTorch and torch.compile, and lists the worst.

    python3 bench/cliffs.py --seed 1               100 layers, on a GPU
    python3 bench/cliffs.py --seed 1 --only 17 --keep DIR
    python3 bench/cliffs.py --arch gfx942          with no GPU: only export and compile them

It needs timm, transformers and diffusers. docs/performance.md describes the method.
"""

import itertools
import sys
from functools import partial

import racing

import layers  # isort: skip (racing has to set PyTorch's environment first)


def layer_at(seed: int, network: str, place: int) -> layers.Layer:
    return next(itertools.islice(itertools.cycle(layers.drawn_from(network, seed)), place, None))


def main() -> int:
    parser = racing.option_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="of layers")
    options = parser.parse_args()
    shares = layers.shares(options.count, options.seed)
    return racing.race_all([partial(layer_at, options.seed, *share) for share in shares], options)


if __name__ == "__main__":
    sys.exit(main())
