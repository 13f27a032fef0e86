"""Algorithm 1 for any data: try maps from the simplest up, keep one, and say how far to trust it.

It needs NumPy alone, and knows nothing of configs, files or kinds of data. docs/method.md explains
the rule and the verdict. `solve` takes three things:

- The *problem* is whatever your rungs are fitted to. Its `folds` says how many fits each rung gets.
- A *rung* has a `name`, a `complexity`, a direction and a `fit`. The rung of complexity 0 does
  nothing, and is what the rule falls back on.
- The *distance* scores a rung's fits on the items that they left out, and measures the gap between
  two maps.

This finds that one sensor reads the square root of what another does.

>>> import dataclasses
>>> from collections.abc import Callable
>>> import numpy as np
>>> from mcm import search
>>> @dataclasses.dataclass
... class Readings:
...     a: np.ndarray
...     b: np.ndarray
...     folds: int = 2
...     def half(self, fold):
...         return (self.a, self.b) if fold is None else (self.a[fold::2], self.b[fold::2])
>>> @dataclasses.dataclass
... class Rung:
...     name: str
...     complexity: int
...     find: Callable
...     reverse: bool = False
...     def fit(self, problem, fold, start):
...         return self.find(*problem.half(fold))
>>> def gain(a, b):
...     return lambda x: x * b.mean() / a.mean()
>>> def power(a, b):
...     exponent = np.log(b).std() / np.log(a).std()
...     scaled = gain(a**exponent, b)
...     return lambda x: scaled(x**exponent)
>>> class ByQuantiles(search.Distance):
...     def __call__(self, rung, fits):
...         errors = []
...         for fold, fit in enumerate(fits):
...             a, b = readings.half(1 - fold)
...             errors.append(np.mean((np.sort(fit(a)) - np.sort(b)) ** 2) / (2 * b.var()))
...         return search.Score(search.Estimate.of_mean(errors))
...     def gap(self, first, second):
...         other = second.map(readings.a) if second else readings.a
...         volts = np.abs(first.map(readings.a) - other).mean()
...         return search.Gap(volts / readings.b.std(), volts, "volts")
>>> a, other = np.random.default_rng(0).gamma(2, 3, size=(2, 4000))
>>> readings = Readings(a, 4 * np.sqrt(other))
>>> nothing = Rung("nothing", 0, lambda a, b: lambda x: x)
>>> ladder = search.Ladder([nothing, Rung("gain", 1, gain)], [Rung("power", 2, power)])
>>> solution = search.solve(readings, ladder, ByQuantiles())
>>> print(solution.g.rung.name, solution.judgement.word)
power trust
>>> print(round(solution.mapping(25)))
20

A `Score` can also carry a closure, the parts that must stand out from their own spread, and an
error on anchors. A subclass of `Ladder` can let later tiers depend on earlier results, and give the
`deeper` rungs of stage two. A subclass of `Runner` can save the fits or share them out. `climb`,
`select`, `weigh` and `judge` are the steps of `solve`, and `Limits` holds its thresholds.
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
