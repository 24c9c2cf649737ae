"""What each part of the default method adds: pairs for 95% of the held-out matches, with the part left out.

python -m benchmarks.parts [SET ...]
"""

import sys

from benchmarks.common import MINILM, PAPER_SETS, DataSet, cached, table
from benchmarks.pairs import measure

SETS = (*PAPER_SETS, "affiliations")
PARTS = ("column-weights", "scorer", "shared-neighbours", "deepening", "encoder")
VARIANTS = {"all parts": {}} | {f"without {part}": {"without": part} for part in PARTS}
VARIANTS |= {"with MiniLM, untrained": {"encoder": MINILM, "epochs": 0, "int8": True}}
WITH_TRANSFORMER = PAPER_SETS[1:2]


def main() -> None:
    sets = [DataSet(name) for name in sys.argv[1:] or SETS]

    def cell(data: DataSet, variant: str) -> object:
        if "encoder" in VARIANTS[variant] and data.name not in WITH_TRANSFORMER:
            return None
        own = cached(f"parts/{data.name} {variant}", lambda: measure(data, True, **VARIANTS[variant]))
        return own["for 95"] or "not reached"

    print(table(["", *(data.name for data in sets)], [[v, *(cell(data, v) for data in sets)] for v in VARIANTS]))


if __name__ == "__main__":
    main()
