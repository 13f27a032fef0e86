"""A kind of data is this much code and one table entry."""

import dataclasses
from typing import ClassVar

import numpy as np
import pytest

import mcm
from mcm.data.domains import Domain, Task, array_digest
from mcm.data.splits import split_rows
from mcm.kinds import KINDS
from mcm.kinds.kind import Kind


@dataclasses.dataclass(frozen=True)
class LogFormat:
    """Rows of positive amounts, which the networks see as logarithms."""

    kind: ClassVar[str] = "amounts"
    width: int

    @property
    def shape(self):
        return (self.width,)

    def encode(self, items):
        return np.log(items, dtype=np.float32)

    def decode(self, outputs):
        return np.e**outputs


def _load_sides(sources, options):
    def domain(rows, side):
        train, held_out = (rows[part] for part in split_rows(len(rows), source=side, side=side))
        return Domain(train, held_out, LogFormat(rows.shape[1]), array_digest(rows))

    return Task("amounts", domain(sources.a, "a"), domain(sources.b, "b")), None


def _convert(mapper, folder, names, options):
    return ((name, [mapper.function(np.load(folder / name))]) for name in names)


def _ladder():
    return KINDS["vectors"].ladder()._replace(adopt=lambda task, g, export: task)


KIND = Kind(LogFormat, "amounts", "row", _ladder, _load_sides, "array", _convert)


def test_it_trains_reports_and_applies(command, monkeypatch, tmp_path):
    monkeypatch.setitem(KINDS, "amounts", KIND)
    a = np.exp(np.random.default_rng(0).gamma(3, 0.3, size=(1000, 1)))
    small = {"k1": 0, "num_seeds": 1, "train.h_steps": 2, "train.batch_size": 16}
    mapping = mcm.fit(a, 5 * a[::-1] ** 2, workdir=tmp_path, data={"kind": "amounts"}, **small)
    np.save(tmp_path / "new.npy", [[2.0]])
    done = command("mcm.apply", "--mapping=.", "--input=new.npy", "--output=out.npy", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "out.npy").item() == pytest.approx(20, rel=0.15)
    with pytest.raises(mcm.InputError, match="encoding of amounts, which is not affine"):
        mcm.export_file(mapping, tmp_path / "h.jax")
    monkeypatch.delitem(KINDS, "amounts")
    with pytest.raises(mcm.InputError, match="needs 'amounts'"):
        mcm.load(tmp_path)
