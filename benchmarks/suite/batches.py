"""Tables from two real batches, instruments or models. docs/results.md credits their makers."""

import json
import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.random import Generator
from safetensors import safe_open
from scipy import io, sparse
from sklearn import decomposition, preprocessing

from benchmarks.suite.sample import Sample

Labelled = tuple[np.ndarray, np.ndarray]  # rows, and a class for each

_WAVELENGTHS = 520  # up to 1,638 nm. The detectors give only noise beyond
_TEST_WORDS, _MOST_WORDS = 1000, 10_000
_WORD_START = "Ġ"  # how GPT-2 and RoBERTa write the space before a word


def cell_lines(source: str, target: str, generator: Generator, folder: Path) -> Sample:
    """Joint principal components of three batches: "jurkat", "t293", and "half" of each."""
    stored = _r_object(folder / "harmony/data/cell_lines.rda", "cell_lines")
    rows, cells = stored["scaled_pcs"].to_numpy(float), stored["meta_data"]
    batches, types = cells["dataset"].to_numpy(str), cells["cell_type"].to_numpy(str)
    a, b = ((rows[batches == name], types[batches == name]) for name in (source, target))
    return _without_pairs(a, b, generator)


def pancreas(generator: Generator, folder: Path) -> Sample:
    """From mouse cells to human ones, in 20 joint components of the 2,000 most variable genes."""
    stored = _r_object(folder / "CIDER/data/pancreas.RData", "pancreas")
    matrix, cells = stored.assays["RNA"].counts, getattr(stored, "meta.data")
    counts = sparse.csr_array((matrix.x, matrix.i, matrix.p), matrix.Dim[::-1]).toarray()
    logs = np.log1p(10_000 * preprocessing.normalize(counts, "l1"))
    variable = logs[:, logs.var(0).argsort()[-2000:]]
    scaled = preprocessing.scale(variable).clip(-10, 10)
    rows = decomposition.PCA(20, svd_solver="full").fit_transform(scaled)
    species, types = cells["Batch"].to_numpy(str), cells["Group"].to_numpy(str)
    a, b = ((rows[species == name], types[species == name]) for name in ("mouse", "human"))
    return _without_pairs(a, b, generator)


def cytometry_days(generator: Generator, folder: Path) -> Sample:
    """One donor's blood on two days of mass cytometry, with CD8 cells labelled."""

    def day(number: int) -> Labelled:
        stem = folder / f"BatchEffectRemoval/Data/Person2Day{number}_baseline"
        counts = np.loadtxt(f"{stem}.csv", delimiter=",")
        return np.log1p(counts), np.loadtxt(f"{stem}_label.csv").astype(int)

    return _without_pairs(day(1), day(2), generator)


def gas_sensors(source: int, target: int, generator: Generator, folder: Path) -> Sample:
    """Sixteen sensors that drifted between two batches, with the gas of each row."""
    home = (
        folder / "ml-gas-sensor-drift/Gas Sensor Array Drift at Different Concentrations - Dataset"
    )

    def batch(number: int) -> Labelled:
        # A line reads "gas;concentration 1:value 2:value ...".
        text = (home / f"batch{number}.dat").read_text()
        cells = np.loadtxt(text.replace(";", " ").replace(":", " ").splitlines())
        return cells[:, 3::2], cells[:, 0].astype(int)

    return _without_pairs(batch(source), batch(target), generator)


def usps_to_mnist(generator: Generator, folder: Path) -> Sample:
    """Two collections of handwritten digits, as rows of 16 x 16 pixels."""
    with h5py.File(folder / "JPDA/data/USPS_vs_MNIST.mat") as file:
        usps = np.array(file["Xs"]), np.ravel(file["Ys"]).astype(int)
        mnist = np.array(file["Xt"]), np.ravel(file["Yt"]).astype(int)
    return _without_pairs(usps, mnist, generator)


def office_cameras(generator: Generator, folder: Path) -> Sample:
    """Office objects by a webcam and by an SLR camera, as the shares of 800 visual words."""

    def camera(name: str) -> Labelled:
        stored = io.loadmat(folder / f"JPDA/data/Office/{name}_SURF_L10.mat")
        return preprocessing.normalize(stored["fts"], "l1"), stored["labels"].ravel().astype(int)

    return _without_pairs(camera("webcam"), camera("dslr"), generator)


def tablets(generator: Generator, folder: Path) -> Sample:
    """Spectra of tablets on a second instrument and on the first, with their assays in mg.

    B is the published calibration set, and ten of its tablets are the anchors. A and the test
    halve the published test set.
    """
    stored = _r_object(folder / "ChemometricsWithR/data/shootout.RData", "shootout")

    def spectra(part: str, instrument: int) -> np.ndarray:
        return np.asarray(stored[f"{part}.{instrument}"])[:, :_WAVELENGTHS]

    def assays(part: str) -> np.ndarray:
        return np.asarray(stored[f"{part}.Y"])[:, 2]

    in_a, tested = np.split(generator.permutation(len(assays("test"))), 2)
    standards = generator.permutation(len(assays("calibrate")))[:10]
    return Sample(
        a=spectra("test", 2)[in_a],
        b=spectra("calibrate", 1),
        inputs=spectra("test", 2)[tested],
        targets=spectra("test", 1)[tested],
        anchors=(spectra("calibrate", 2)[standards], spectra("calibrate", 1)[standards]),
        labels=assays("test")[tested],
        labels_b=assays("calibrate"),
    )


def tokens(model: str, anchors: int, generator: Generator, _: Path) -> Sample:
    """From GPT-2's token embeddings to another model's. No token is on both sides, or tested."""
    ours, theirs = _token_vectors("openai-community/gpt2"), _token_vectors(model)
    shared = generator.permutation(sorted(ours.keys() & theirs.keys()))
    tested, rest = np.split(shared, [_TEST_WORDS])
    in_a, in_b = rest[::2][:_MOST_WORDS], rest[1::2][:_MOST_WORDS]

    def pairs(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.stack([ours[word] for word in words]), np.stack([theirs[word] for word in words])

    known = pairs(in_a[:anchors]) if anchors else None
    return Sample(pairs(in_a)[0], pairs(in_b)[1], *pairs(tested), anchors=known)


def _token_vectors(model: str) -> dict[str, np.ndarray]:
    """By token, as GPT-2 spells it. Of BERT's tokens, only whole words have such a spelling."""
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as weights:
        names = weights.keys()
        ends = ("wte.weight", "word_embeddings.weight")
        vectors = weights.get_tensor(next(name for name in names if name.endswith(ends)))
    if "/bert-" in model:
        words = Path(hf_hub_download(model, "vocab.txt")).read_text("utf-8").split("\n")
        places = {_WORD_START + word: at for at, word in enumerate(words) if word.isalpha()}
    else:
        places = json.loads(Path(hf_hub_download(model, "vocab.json")).read_bytes())
    return {token: vectors[at] for token, at in places.items()}


def _without_pairs(a: Labelled, b: Labelled, generator: Generator) -> Sample:
    """Such items are measured once, so a mapping is scored by the labels of A's own rows."""
    ours, theirs = generator.permutation(len(a[0])), generator.permutation(len(b[0]))
    rows = a[0][ours]
    return Sample(rows, b[0][theirs], rows, labels=a[1][ours], labels_b=b[1][theirs])


def _r_object(path: Path, name: str) -> Any:
    import rdata  # here, as the tests run without it

    with warnings.catch_warnings(action="ignore"):  # of R's classes that Python lacks
        return rdata.read_rda(path)[name]
