"""Asks whether any unpaired method can align two views whose populations differ in proportion.

    python -m benchmarks.proportions --data=FOLDER

The views are SNARE-seq's, intact and with one of the four cell types thinned in B. Each method
gives a FOSCTTM: about 0.15 for the right pairing of the types, and 0.23 or more for a wrong one.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import ot
from scipy.sparse import csgraph
from sklearn import cluster, neighbors

from benchmarks.suite.tables import TASKS, Tables
from mcm import align
from mcm.evaluation import distances, scorer

_TYPES, _ROWS = 4, 300


def _score(found: align.Affine, tables: Tables) -> float:
    return scorer.foscttm(found(tables.inputs), tables.targets)["foscttm"]


def _pairings(tables: Tables) -> Iterator[tuple[float, float, float]]:
    """For each pairing of clusters, at equal proportions: its cost, its rows kept, its score."""
    a, b = tables[:2]
    fits = [cluster.KMeans(_TYPES, n_init=10, random_state=0).fit(rows) for rows in (a, b)]
    for order in itertools.permutations(range(_TYPES)):
        labels = fits[0].labels_, np.argsort(order)[fits[1].labels_]
        shares = np.minimum(*(np.bincount(side) / len(side) for side in labels))
        x, y = (
            np.vstack([rows[side == k][: int(len(rows) * share)] for k, share in enumerate(shares)])
            for rows, side in zip((a, b), labels, strict=True)
        )
        start = align.procrustes(fits[0].cluster_centers_, fits[1].cluster_centers_[list(order)])
        (found,) = align.rotations(x, y, start=start)
        u, v = (np.random.default_rng(0).permutation(rows)[:500] for rows in (found(x), y))
        yield distances.matching_cost(u, v), shares.sum(), _score(found, tables)


def _couplings(tables: Tables) -> Iterator[tuple[str, float]]:
    """Gromov-Wasserstein couplings of graph distances, each turned into a linear map."""
    a, b = (rows[:_ROWS] for rows in tables[:2])
    graphs = (neighbors.kneighbors_graph(x, 20, metric="correlation") for x in (a, b))
    hops = [csgraph.shortest_path(graph, directed=False) for graph in graphs]
    costs = [np.minimum(x, x[np.isfinite(x)].max()) / x[np.isfinite(x)].max() for x in hops]
    mass = np.full(_ROWS, 1 / _ROWS)
    plans = {"balanced": ot.gromov.entropic_gromov_wasserstein(*costs, epsilon=2e-3, max_iter=50)}
    for share in (0.9, 0.8, 0.7):
        plans[f"partial, {share}"] = ot.gromov.partial_gromov_wasserstein(
            *costs, m=share, numItermax=10**6, tol=1e-5
        )
    for penalty in (1, 0.1, 0.01):
        plans[f"unbalanced, {penalty}"] = ot.gromov.fused_unbalanced_gromov_wasserstein(
            *costs,
            mass,
            mass,
            reg_marginals=penalty,
            epsilon=2e-3,
            unbalanced_solver="sinkhorn",
            max_iter=30,
            max_iter_ot=100,
        )[0]
    for name, plan in plans.items():
        kept = plan.sum(1) > 0.1 / _ROWS
        targets = (plan @ b)[kept] / plan.sum(1, keepdims=True)[kept]
        yield name, _score(align.ridge(a[kept], targets), tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    for name, seed in itertools.product(("snare_l2", "snare_thin"), range(3)):
        tables = TASKS[name](np.random.default_rng(seed), folder)
        costs, kept, scores = np.array(list(_pairings(tables))).T
        right = scores.argmin()
        print(
            f"{name}, seed {seed}: the right pairing ({scores[right]:.2f}) ranks",
            f"{(costs <= costs[right]).sum()} by shape and {(kept >= kept[right]).sum()} by size;",
            ", ".join(f"{method} {score:.2f}" for method, score in _couplings(tables)),
            flush=True,
        )


if __name__ == "__main__":
    main()
