"""Keeps training unpaired when the two sides of a source hold the same items."""

import collections
import itertools
import re

import numpy as np

CHOICES = ("auto", "yes", "no")
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")


def decide(setting: str, evidence: str) -> tuple[bool, str]:
    """Returns whether to train on disjoint halves, and what to tell the user about it.

    `setting` is `data.paired`. `evidence` is what the items' names show: "paired", "unpaired", or
    "counted" if both sides just count up alike.
    """
    if setting == "yes" or (setting == "auto" and evidence == "paired"):
        return True, (
            "A and B are paired, so they were split into disjoint halves: training never sees both "
            "items of a pair. If they are unrelated, set --config.data.paired=no."
        )
    if evidence == "paired":
        return False, "A and B look paired, but were used whole because data.paired is no."
    if evidence == "counted" and setting == "auto":
        return False, (
            "A and B share names, but those only count up, so they were taken as unrelated. "
            "If namesakes show the same thing, set --config.data.paired=yes."
        )
    return False, ""


def share_out(shared: set[str]) -> tuple[set[str], set[str]]:
    """Gives each name to A or to B, the same way every time."""
    names = sorted(shared)
    for_a, for_b = np.array_split(np.random.default_rng(0).permutation(len(names)), 2)
    return {names[row] for row in for_a}, {names[row] for row in for_b}


def count_up(names: set[str]) -> bool:
    """Whether most names end in a number that closely follows another name's."""
    series = collections.defaultdict(list)
    for name in names:
        if match := _LAST_NUMBER.fullmatch(name):
            series[match[1], match[3]].append(int(match[2]))
    runs = map(sorted, series.values())
    close = sum(high - low <= 3 for run in runs for low, high in itertools.pairwise(run))
    return 2 * close > len(names)
