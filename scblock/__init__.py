"""Blocking for entity resolution: few candidate pairs, nearly every true match, and an honest recall."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scblock.errors import ScblockError

if TYPE_CHECKING:
    from scblock.blocker import Blocker, block
    from scblock.cluster.driver import block_on_cluster
    from scblock.cutting.explanation import Explanation
    from scblock.evaluation.metrics import Evaluation, evaluate
    from scblock.index.index import Index
    from scblock.matching.matcher import Matcher, match
    from scblock.matching.matches import Matches
    from scblock.pairs import Pairs

__version__ = "0.3.0"
__all__ = [
    "Blocker",
    "Evaluation",
    "Explanation",
    "Index",
    "Matcher",
    "Matches",
    "Pairs",
    "ScblockError",
    "block",
    "block_on_cluster",
    "evaluate",
    "match",
]

_HOMES = {
    "Blocker": "blocker",
    "block": "blocker",
    "block_on_cluster": "cluster.driver",
    "Evaluation": "evaluation.metrics",
    "evaluate": "evaluation.metrics",
    "Explanation": "cutting.explanation",
    "Index": "index.index",
    "Matcher": "matching.matcher",
    "Matches": "matching.matches",
    "match": "matching.matcher",
    "Pairs": "pairs",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import scblock` and `--help` stay quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'scblock' has no attribute {name!r}")
    return getattr(import_module(f"scblock.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
