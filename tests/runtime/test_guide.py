import numpy as np

import mcm
from mcm.data import builtin
from mcm.runtime import batches, guide


def test_a_batch_holds_gs_outputs_for_its_own_items_where_that_saves_work(tiny_run):
    g, (task, _) = mcm.load(tiny_run[0]), builtin.load("edges2bags", size=16)
    assert guide.with_outputs(task, g, items_drawn=len(task.a.train)) is task
    batch = batches.draw(
        guide.with_outputs(task, g, items_drawn=10**5), seed=0, step=1, batch_size=9
    )
    np.testing.assert_allclose(batch["guide"], g(batch["a"]), atol=1e-6)
