"""A kind of data is this much code and one table entry."""

import dataclasses
import runpy
import sys
from typing import ClassVar

import numpy as np
import pytest

import mcm
from mcm import kinds
from mcm.data.domains import Domain, Task, array_digest, split_rows
from mcm.data.readers import Reader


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


def _load_sides(a, b, options, *, pairs_a, pairs_b):
    def domain(rows, side):
        train, held_out = (rows[part] for part in split_rows(len(rows), source=side, side=side))
        return Domain(train, held_out, LogFormat(rows.shape[1]), array_digest(rows))

    return Task("amounts", domain(a, "a"), domain(b, "b")), None


def _map_files(function, flags, *, input, output, **_):
    np.save(output, mapped := function(np.load(input)))
    return len(mapped)


READER = Reader(LogFormat, "amounts", "row", (), _load_sides, _map_files)
KIND = kinds.KINDS["vectors"]._replace(reader=READER, adopt=lambda task, mapping: task)


def test_it_trains_reports_and_applies(monkeypatch, tmp_path):
    monkeypatch.setitem(kinds.KINDS, "amounts", KIND)
    a = np.exp(np.random.default_rng(0).gamma(3, 0.3, size=(1000, 1)))
    small = {"k1": 0, "num_seeds": 1, "train.h_steps": 2, "train.batch_size": 16}
    mcm.fit(a, 5 * a[::-1] ** 2, workdir=tmp_path, data={"kind": "amounts"}, **small)
    np.save(tmp_path / "new.npy", [[2.0]])
    paths = {"mapping": tmp_path, "input": tmp_path / "new.npy", "output": tmp_path / "out.npy"}
    monkeypatch.setattr(sys, "argv", ["apply", *(f"--{key}={p}" for key, p in paths.items())])
    with pytest.raises(SystemExit, match=r"^(None)?$"):
        runpy.run_module("mcm.apply", run_name="__main__")
    assert np.load(paths["output"]).item() == pytest.approx(20, rel=0.15)
    monkeypatch.delitem(kinds.KINDS, "amounts")
    with pytest.raises(mcm.InputError, match="needs 'amounts'"):
        mcm.load(tmp_path)
