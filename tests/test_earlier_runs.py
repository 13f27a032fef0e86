"""Runs that mcm 0.1 began go on with their data as it read them. The digests are its own."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import mcm
from mcm import search
from mcm.config import resolution
from mcm.evaluation.scorer import Scorer
from mcm.kinds import loading
from mcm.kinds.images import climbing, rungs
from mcm.kinds.ladder import Setup
from mcm.kinds.opening import load_mapping
from mcm.kinds.tables import names
from mcm.kinds.tables.format import TableFormat
from mcm.runtime import exports, records, run_directory
from mcm.runtime.mapping import Mapping

pytestmark = pytest.mark.usefixtures("blank_plots")

TABLE_RUN = Path(__file__).parent / "formats/version-1-table-ladder"
BLUE = np.uint8([[0, 0, level] for level in range(256)])


def _no_data(path, levels):
    levels[:4, :4] = 0
    tifffile.imwrite(f"{path}.tif", levels, extratags=[(42113, "s", 0, "0", True)])


def _hot_pixel(path, levels):
    deep = levels * np.uint16(16)
    deep[5, 7] = 60_000
    tifffile.imwrite(f"{path}.tif", deep)


def _transparent(path, levels):
    opacity = np.full_like(levels, 255)
    opacity[:4, :4] = 0
    Image.fromarray(np.dstack([levels, opacity])).save(f"{path}.png")


def _five_channels(path, levels):
    channels = np.dstack([levels // n for n in range(1, 6)])
    tifffile.imwrite(f"{path}.tif", channels, photometric="minisblack", planarconfig="contig")


def _tinted_tiff(path, levels):
    tifffile.imwrite(f"{path}.tif", levels, colormap=BLUE.T * np.uint16(257))


def _tinted_png(path, levels):
    image = Image.fromarray(levels)
    image.putpalette(BLUE.tobytes())
    image.save(f"{path}.png")


def _inverted(path, levels):
    about = {"description": "ImageJ=1.53\nimages=1\n", "metadata": None}
    tifffile.imwrite(f"{path}.tif", levels, photometric="miniswhite", **about)


def _images(write):
    def make(side, generator):
        Path(side).mkdir()
        for number in range(1, 41):
            write(Path(side, side * number), generator.integers(50, 200, (16, 16), np.uint8))
        return side

    return make


def _scans(side, generator):
    """Of unequal size, and each with two rows of zeros among its points."""
    sets = generator.random((40, 12, 3))
    sets[:, [2, 5]] = sets[::2, 8:] = 0
    Path(side).mkdir()
    for number, rows in enumerate(sets, 1):
        np.savetxt(Path(side, f"{side * number}.xyz"), rows[: 8 if number % 2 else 12])
    return side


def _table(delimiter, second_column):
    def make(side, generator):
        rows = np.c_[generator.uniform(1, 9, 60), second_column(generator)]
        header = f"weight{delimiter}other"
        np.savetxt(f"{side}.txt", rows, "%.3f", delimiter, header=header, comments="")
        return f"{side}.txt"

    return make


CASES = {  # how a side is made, and the ladder
    "no data": (_images(_no_data), "full"),
    "hot pixel": (_images(_hot_pixel), "full"),
    "transparent": (_images(_transparent), "full"),
    "tinted crops": (_images(_tinted_tiff), "full"),
    "12 bits": (_images(_hot_pixel), "paper"),
    "five channels": (_images(_five_channels), "paper"),
    "tinted squares": (_images(_tinted_png), "paper"),
    "inverted": (_images(_inverted), "paper"),
    "scans": (_scans, "paper"),
    "codes": (_table(",", lambda generator: generator.integers(2, size=60) / 1), "full"),
    "thousands": (_table("\t", lambda generator: generator.uniform(1, 9, 60)), "full"),
}
DIGESTS = {
    "no data": (
        "4fb323438822a92b04220818a5bb6405575597c2e26c75aa5a4d9a9f4fff29cb",
        "bd607de92e1dda56bf7a4cac91d0cb6d39c68fe8be7e25be3f270f192fe83087",
    ),
    "hot pixel": (
        "d79e8d020024cdf1cd3746097f8865221853ea683592e94078b708fcc4bd5981",
        "40d7712f87572387692e5c78147618ebe2c508273101740d6c7d4b05a1970fe2",
    ),
    "transparent": (
        "a6176714f1ca97ba8f0c5089d1dce2966b5a2bcf81974e7f4ad0214af54cac2b",
        "d058b162c43fb89d976a8a61f093fadbf41ea0a8a0da69f38b67769febf10a2f",
    ),
    "tinted crops": (
        "6571d77520a6ce3064edcc12461829ac1e4e8c4e26d3c9352c9b960d3a848c15",
        "f17b85b669d0854d62ecd7075e778d7829418bb06982e23921dc9914ee7dabd4",
    ),
    "12 bits": (
        "c251bdfccd6421cc975569b1f8714e674def8d03aa28c19f4bf63ef97c44f17c",
        "21cb3766a4a926d260dbcf214a68b68942cd81191f24d553519b346e6dc7d934",
    ),
    "five channels": (
        "d7c0ae4321b6d76bf122676cba4aa6bca52458c8c3b5cbf0ac923debccda0dfe",
        "44562b95f6ec79395aa14938e3695b84f35c77d352190b3d864239deef01c760",
    ),
    "tinted squares": (
        "bfde00d4438940e0eb606a0da1b1def1eb8174f8d48aca75aa6ee06d3b8b3fd4",
        "66339e87ebfb5cc60af886d063677888f048e07a281cf342244c768fdad8b760",
    ),
    "inverted": (
        "ab4b7172cc5bc667bff82b7140921a5d3d4ef7cb0eee5d4f55a4f54a6d1f5459",
        "a8dcf9fde6d1a87300a59c1e2637840adc5b33b89a0941ffcad6c3636456fe1d",
    ),
    "scans": (
        "37fca77ecb63b7ca98d3e3379d1a9b75aa64d81deddd974f6c22f08395d9b251",
        "e0e105fc3e4474eedb4f2aee8449cc7597f653881ff8b580192cad1c20781903",
    ),
    "codes": (
        "0940e504a6c5a319dc104628e1f16f026aca92117d6e5b657851bdd3a86393b3",
        "250de6de14515bfa799b0b219aebddbdc6b3164fcf58c78e86e4336b97b37194",
    ),
    "thousands": (
        "c970d3f0745ece895a1732165827a3d5e82d8e047b5f8a6a8862752876e2e9bf",
        "bf0b4acb105a833f01effbfaba35afe727b78d5f5e7eddc9e7fb8e9cb61af6b1",
    ),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _config(case):
    make, ladder = CASES[case]
    data = {side: make(side, np.random.default_rng(ord(side))) for side in "ab"}
    return mcm.load_config("alg1", ladder=ladder, data=data)


def _store(workdir, config, identity):
    """As little of a run as shows that it is under way."""
    (workdir / "stages" / "g").mkdir(parents=True, exist_ok=True)
    records.write(workdir / "stages" / "g" / "result.json", {})
    settings = config.to_dict() | {"recipe": "discogan"}
    records.write(workdir / "run.json", {"config": settings, "data": identity})


def _first_identity(case):
    ladder, digests = CASES[case][1], DIGESTS[case]
    is_table = case in ("codes", "thousands")
    prefix = "crops of " if ladder == "full" and not is_table else ""
    identity = {f"{prefix}data.{side}": digest for side, digest in zip("ab", digests, strict=True)}
    return identity | ({"A's decimal": "auto"} if is_table else {})


@pytest.mark.parametrize(
    ("case", "workdir"),
    [*((case, None) for case in CASES), ("five channels", "mine"), ("scans", "mine")],
)
def test_a_run_goes_on_with_the_data_that_it_began_with(case, workdir):
    config, identity = _config(case), _first_identity(case)
    stored = Path(workdir or "runs/alg1-a-b")
    for _ in range(2):  # The second time, today's release has written the record.
        _store(stored, config, identity)
        run = resolution.prepare(config, workdir, {})
        assert run.workdir == stored
        assert run.identity.items() >= _first_identity(case).items()
        assert any("train in a new --workdir" in note for note in run.notes)
        identity = run.identity


@pytest.mark.parametrize("case", ["no data", "scans", "codes"])
def test_a_run_that_began_today_is_not_swayed_by_an_earlier_one(case):
    config = _config(case)
    _store(Path("runs/alg1-a-b"), config, _first_identity(case))
    fresh = resolution.prepare(config, "new", {})
    assert records.changes(_first_identity(case), fresh.identity)
    _store(Path("new"), config, fresh.identity)
    again = resolution.prepare(config, "new", {})
    assert again.identity == fresh.identity
    assert not any("--workdir" in note for note in again.notes)


def test_a_refusal_stands_beside_an_earlier_run_on_other_data():
    config = _config("thousands")
    _store(Path("mine"), config, _first_identity("codes"))
    with pytest.raises(mcm.InputError, match="Name the decimal mark"):
        resolution.prepare(config, "mine", {})


def test_tables_keep_the_formats_that_the_run_has_exported():
    config = _config("codes")
    task, _ = loading.load(native=True, as_stored=True, a=config.data.a, b=config.data.b)
    early = {"checked": False, "as_stored": False, "non_negative": (0, 1)}
    formats = [dataclasses.replace(side.format, **early) for side in (task.a, task.b)]
    architecture = {"family": "table", "depth": 0, "width": 0, "outputs": 2, "parts": ["gain"]}
    weights = {"params": {"gain": np.ones(2), "offset": np.zeros(2)}}
    _store(Path("mine"), config, _first_identity("codes"))
    first = Path("mine/stages/g/mapping")
    exports.save(first, Mapping(architecture, weights, *formats, 0, 0))
    task = resolution.prepare(config, "mine", {}).task
    exports.save(Path("again"), Mapping(architecture, weights, task.a.format, task.b.format, 0, 0))
    assert exports.digest(Path("again")) == exports.digest(first)


def test_an_earlier_run_on_images_tries_no_later_rung_and_exports_as_it_did():
    config = _config("no data")
    _store(Path("mine"), config, _first_identity("no data"))
    for workdir, first in (("new", "grain"), ("mine", "blur")):
        task = resolution.prepare(config, workdir, {}).task
        scorer = Scorer(task, mcm.kinds.KINDS["images"].ladder().full.measures)
        plan, tried = climbing.plan(Setup(scorer, None, search.Limits(), 0, 1, (), 1)), []
        tiers = plan.ladder.tiers(tried)
        for rung in next(tiers):  # Those from B to A are further, so the blurs begin that way.
            tried.append(search.Candidate(rung, (), search.Score(search.Estimate(rung.reverse))))
        assert next(tiers)[0].name == first
        is_new = workdir == "new"
        assert scorer.evaluator.sees_detail == is_new
        assert ("rising" in plan.problem.fit(rungs.TONE, None).architecture) == is_new
    exports.save(Path("export"), plan.problem.fit(rungs.NOTHING, None))
    assert "as_stored" not in json.loads(Path("export/mapping.json").read_text())["source"]


def test_so_does_one_on_built_in_images():
    config = mcm.load_config("alg1", ladder="full", data={"image_size": 16})
    today = resolution.prepare(config, "mine", {})
    first = {key: value for key, value in today.identity.items() if "as_stored" not in key}
    _store(Path("mine"), config, first)
    assert not today.task.a.format.as_stored
    assert resolution.prepare(config, "mine", {}).task.a.format.as_stored


def test_only_an_earlier_run_pairs_columns_by_their_first_word():
    a, b = (
        TableFormat(columns, (0.0, 0.0), 1.0)
        for columns in (("weight_morning", "glucose_blood"), ("glucose_fasting", "weight_before"))
    )
    assert names.pair_columns(a, b).source == (0, 1)
    earlier = names.pair_columns(a, b, as_early=True)
    assert earlier.source == (1, 0)
    assert len(earlier.guessed) == 2


def _name_npz_key(run, key):
    """Rewrites a copy of a released run as if it had been trained with data.npz_key."""
    record = records.read(run / "run.json")
    record["config"]["data"]["npz_key"] = key
    record["origins"]["data.npz_key"] = "given"
    record["data"] |= {"A's npz_key": key, "B's npz_key": key, "A's array": "", "B's array": ""}
    records.write(run / "run.json", record)
    for path in run.rglob("mapping.json"):
        record = records.read(path)
        del record["digest"]
        record["source"]["npz_key"] = record["target"]["npz_key"] = key
        with np.load(path.with_name("weights.npz")) as weights:
            records.write(path, record | {"digest": exports._digest(record, dict(weights))})


@pytest.mark.parametrize("array", ["rows", "rows,other"])
def test_a_run_that_names_npz_key_resumes_with_array(array):
    run = Path(shutil.copytree(TABLE_RUN / "run", "run"))
    _name_npz_key(run, "rows")
    recorded = run_directory.recorded(run)
    assert "npz_key" not in json.dumps(recorded)
    assert recorded["config"]["data"]["array"] == "rows"
    assert recorded["origins"]["data.array"] == "given"

    (g,) = run.glob("stages/g-*")
    assert load_mapping(g / "mapping").source.array == "rows"
    shutil.rmtree(g)
    for side in "ab":
        rows = np.load(TABLE_RUN / f"{side}.npy")
        np.savez(side, decoy=2 * rows, rows=rows)
    with pytest.raises(mcm.InputError, match="other settings or data"):
        mcm.fit("a.npz", "b.npz", workdir=run, data={"array": "decoy"})
    mapping = mcm.fit("a.npz", "b.npz", workdir=run, data={"array": array})
    with np.load(TABLE_RUN / "run/expected.npz") as expected:
        np.testing.assert_allclose(mapping(expected["inputs"]), expected["outputs"], atol=1e-5)
    assert records.read(g / "mapping/mapping.json")["source"]["npz_key"] == "rows"
    assert "npz_key" not in (run / "run.json").read_text()


@pytest.mark.parametrize("key", ["", "rows"])
def test_an_export_that_names_npz_key_keeps_its_digest_in_a_copy(key):
    run = Path(shutil.copytree(TABLE_RUN / "run", "run"))
    _name_npz_key(run, key)
    (export,) = run.glob("stages/g-*/mapping")
    exports.save(Path("copy"), load_mapping(export))
    assert exports.digest(Path("copy")) == exports.digest(export)


def test_npz_key_is_no_config_key():
    with pytest.raises(mcm.InputError, match=r"no config key data\.npz_key"):
        mcm.load_config("alg1", data={"npz_key": "rows"})
