"""Dealing whole groups of rows out to parts, so that every part gets its share of every stratum.

Groups are numbered in the order of a seeded shuffle, so nothing here is random.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np


def deal_by_share(groups: np.ndarray, strata: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """The part of each row, as an index into `shares`.

    Large groups go first, each to the part that is furthest behind in the group's strata (Sainte-Lague's
    rule for seats), and the small ones then even out what is left.
    """
    members = _members(groups, strata)
    sizes = {group: counts.total() for group, counts in members.items()}
    held: list[Counter[int]] = [Counter() for _ in shares]
    parts = {}
    # Sizes count only roughly, or groups that all differ in size would fall the same way under every seed.
    for group in sorted(members, key=lambda group: (-sizes[group].bit_length(), group)):
        counts = members[group].items()
        fullness = [
            sum(count * (have[stratum] + count / 2) for stratum, count in counts) / share
            for have, share in zip(held, shares, strict=True)
        ]
        parts[group] = fullness.index(min(fullness))
        held[parts[group]].update(members[group])

    # A stratum of few groups may have missed a part. The first part then gives up its smallest.
    smallest_first = defaultdict(list)
    for group in sorted(members, key=lambda group: (sizes[group], group)):
        for stratum in members[group]:
            smallest_first[stratum].append(group)
    for stratum, part in product(sorted(smallest_first), range(len(shares) - 1, 0, -1)):
        for group in () if held[part][stratum] else smallest_first[stratum]:
            if parts[group] == 0 and all(held[0][s] > count for s, count in members[group].items()):
                parts[group] = part
                held[0].subtract(members[group])
                held[part].update(members[group])
                break
    return np.array([parts[group] for group in groups.tolist()], int)


def deal_by_count(groups: np.ndarray, strata: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """The part of each row: from 1, parts with at least `counts` rows of each stratum; 0 for the rest."""
    held: list[Counter[int]] = [Counter() for _ in counts]
    parts = {}
    for group, members in sorted(_members(groups, strata).items()):
        short = (part for part, count in enumerate(counts) if any(held[part][s] < count for s in members))
        parts[group] = next(short, -1) + 1
        if parts[group]:
            held[parts[group] - 1].update(members)
    return np.array([parts[group] for group in groups.tolist()], int)


def _members(groups: np.ndarray, strata: np.ndarray) -> dict[int, Counter[int]]:
    members: dict[int, Counter[int]] = defaultdict(Counter)
    for group, stratum in zip(groups.tolist(), strata.tolist(), strict=True):
        members[group][stratum] += 1
    return members
