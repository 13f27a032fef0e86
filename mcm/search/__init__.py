"""Algorithm 1 for any data: try maps from the simplest up, keep one, and say how far to trust it.

It needs NumPy alone, and knows nothing of configs, files or kinds of data. docs/verdict.md explains
the rule and the verdict, and docs/library.md shows how to add a rung or a kind.
"""

from mcm.search._algorithm import Ladder, Runner, Solution, climb, solve, weigh
from mcm.search._candidates import Candidate, Distance, Estimate, Fit, Gap, Part, Rung, Score
from mcm.search._limits import Limits
from mcm.search._rule import is_settled, matches, select
from mcm.search._verdict import Evidence, Flaw, Judgement, judge
from mcm.search._verdict import Word as Word

__all__ = [
    "Candidate",
    "Distance",
    "Estimate",
    "Evidence",
    "Fit",
    "Flaw",
    "Gap",
    "Judgement",
    "Ladder",
    "Limits",
    "Part",
    "Rung",
    "Runner",
    "Score",
    "Solution",
    "climb",
    "is_settled",
    "judge",
    "matches",
    "select",
    "solve",
    "weigh",
]
