"""Clouds of unequal size: how they are read, mapped and scored."""

import dataclasses
import io

import jax
import numpy as np
import pytest
import trimesh

import mcm
from mcm import InputError
from mcm.data import padding, streams
from mcm.data.domains import array_digest
from mcm.data.splits import split_rows
from mcm.evaluation.scorer import matched_error, score_pairs
from mcm.kinds import loading
from mcm.kinds import sets as kind
from mcm.kinds.kind import Mapper
from mcm.kinds.sets.format import SetFormat
from mcm.runtime.mapping import Mapping, Repeats

MATRIX = np.array([[2.0, 1, 0], [0, 1, 0], [0, 0, -3]])
FORMAT = SetFormat(8, (1.0, 2.0, 3.0), 2.0, unequal=True, least_padding=2)
PLY = "ply\nformat ascii 1.0\nelement vertex 2\n{}end_header\n".format(
    "".join(f"property float {axis}\n" for axis in "xyz")
)


def clouds(count, least, most, seed=0):
    generator = np.random.default_rng(seed)
    return [generator.normal(3, 1, (n, 3)) for n in generator.integers(least, most + 1, count)]


def listed(sets):
    return np.fromiter(sets, object)


def with_zeros(sets):
    return np.nan_to_num(padding.pad(sets))


def apply(input, output, function=lambda sets: [each @ MATRIX + 0.25 for each in sets]):
    return kind.KIND.map_files(Mapper(function, FORMAT, FORMAT), input, output)


@pytest.fixture(scope="module")
def mapping():
    architecture = {"family": "equivariant", "depth": 0, "width": 4, "outputs": 3}
    layers = {"own": {"kernel": MATRIX, "bias": np.ones(3)}, "shared": {"kernel": MATRIX.T}}
    weights = jax.tree.map(np.float32, {"params": {"affine": layers}})
    return Mapping(architecture, weights, FORMAT, FORMAT, depth=0, seed=0)


def expected(cloud):
    x = (cloud - FORMAT.mean) / FORMAT.scale
    return FORMAT.decode(x @ MATRIX + x.mean(0) @ MATRIX.T + 1)


def test_a_mapping_takes_any_number_of_points(mapping):
    inputs = [*clouds(5, 1, 30), *clouds(1, 8, 8), *clouds(1, 500, 500)]
    outputs = mapping(inputs)
    assert isinstance(outputs, list)
    for cloud, output in zip(inputs, outputs, strict=True):
        np.testing.assert_allclose(output, expected(cloud), atol=1e-4)
    np.testing.assert_allclose(mapping(inputs[0][None]), outputs[0][None], atol=1e-5)
    assert mapping([]) == []
    assert mapping([np.empty((0, 3))])[0].shape == (0, 3)
    with pytest.raises(InputError, match="set 2, point 1, column 1"):
        mapping([inputs[0], np.full((2, 3), np.inf)])


def test_zero_padding_comes_back_as_padding_from_the_portable_file_too(mapping, tmp_path):
    inputs = clouds(6, 3, 12)
    batch, wanted = with_zeros(inputs), with_zeros(list(map(expected, inputs)))
    np.testing.assert_allclose(mapping(batch), wanted, atol=1e-4)
    mcm.export_file(mapping, tmp_path / "h.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "h.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(np.float32(batch)), wanted, atol=1e-4)


def test_a_released_mapping_keeps_its_ways_and_takes_other_sizes(mapping):
    form = SetFormat(8, FORMAT.mean, FORMAT.scale)
    released = dataclasses.replace(mapping, source=form, target=form)
    batch = with_zeros([*clouds(1, 8, 8), *clouds(1, 4, 4)])
    outputs = released(list(batch))
    assert isinstance(outputs, list)
    np.testing.assert_array_equal(outputs, released(batch))
    np.testing.assert_allclose(released(batch)[1], expected(batch[1]), atol=1e-4)
    np.testing.assert_allclose(released([batch[0, :5]])[0], expected(batch[0, :5]), atol=1e-4)
    flat = {"family": "flat", "depth": 0, "width": 4, "outputs": 3}
    with pytest.raises(InputError, match="exactly 8 rows"):
        dataclasses.replace(released, architecture=flat)(batch[:, :5])


def test_both_sides_are_subsampled_to_like_sizes_and_come_with_masks():
    known = clouds(2, 200, 300)
    anchors = {"anchors_a": listed(known), "anchors_b": listed([2 * each for each in known])}
    task, _ = loading.load(a=listed(clouds(50, 5, 20)), b=listed(clouds(50, 300, 900)), **anchors)
    sizes = [
        sorted(padding.mask(np.vstack([s.train, s.validation])).sum(1)) for s in (task.a, task.b)
    ]
    assert sizes[0] == sizes[1] == sorted(map(len, clouds(50, 5, 20)))
    assert task.b.format.mean == pytest.approx((3, 3, 3), abs=0.2)
    assert padding.mask(task.anchors.a).sum() == sum(map(len, known))
    batch = streams.draw(list(streams.of_task(task).values()), size=8, seed=0, step=0)
    for side in "ab":
        np.testing.assert_array_equal(batch[side].any(2), batch[f"{side}_mask"])
    inputs, targets = (
        task.a.format.decode(batch["anchor_a"]),
        task.b.format.decode(batch["anchor_b"]),
    )
    assert inputs.shape == batch["a"].shape
    np.testing.assert_allclose(2 * inputs, targets, atol=1e-4)


def test_zero_padding_is_noticed_unless_the_sets_are_taken_as_stored():
    sets = clouds(50, 3, 7)
    task, _ = loading.load(a=with_zeros(sets), b=with_zeros(sets))
    assert task.a.digest == loading.load(a=listed(sets), b=listed(sets))[0].a.digest
    assert any("taken as padding" in note for note in task.notes)
    stored, _ = loading.load(a=with_zeros(sets), b=with_zeros(sets), as_stored=True)
    parts = (with_zeros(sets)[rows] for rows in split_rows(50, source="A", side="a"))
    assert stored.a.digest == array_digest(*parts)
    counts = np.random.default_rng(0).poisson(0.5, (50, 6, 2))
    assert loading.load(a=counts, b=counts)[0].a.format.least_padding == 0


def with_gaps(cloud, filler):
    """Two rows before the points, and one among them."""
    return np.insert(cloud, [0, 0, 2], filler, axis=0)


@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_missing_points_keep_their_places_and_move_no_other(mapping, filler, tmp_path):
    [cloud] = clouds(1, 9, 9)
    scan, wanted = with_gaps(cloud, filler), with_gaps(expected(cloud), filler)
    np.testing.assert_allclose(mapping([scan])[0], wanted, atol=1e-4)
    np.testing.assert_allclose(mapping(scan[None])[0], wanted, atol=1e-4)
    mcm.export_file(mapping, tmp_path / "h.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "h.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(np.float32(scan[None]))[0], wanted, atol=1e-4)
    np.savetxt(tmp_path / "in.xyz", np.c_[scan, np.tile([0.6, 0, 0.8], (12, 1))])
    kind.KIND.map_files(kind.KIND.mapper_of(mapping, 0), tmp_path / "in.xyz", tmp_path / "out.ply")
    normals = np.tile(trimesh.unitize(np.linalg.inv(MATRIX) @ [0.6, 0, 0.8]), (9, 1))
    wanted = np.c_[wanted, with_gaps(normals, [0.6, 0, 0.8])]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.ply", skiprows=10), wanted, atol=1e-4)


def test_uncertainty_passes_missing_points_by(mapping):
    shifted = dataclasses.replace(mapping, target=dataclasses.replace(FORMAT, mean=(2, 3, 4)))
    repeats = Repeats([mapping, shifted], [2, 2, 2], reverse=False)
    judged = dataclasses.replace(mapping, open_repeats=lambda: repeats)
    assert judged.uncertainty([with_gaps(clouds(1, 9, 9)[0], np.nan)]) == pytest.approx([0.5])


def test_a_point_that_lacks_one_coordinate_is_missing(mapping):
    outputs = mapping([np.array([[1, np.nan, 3], [4, 5, 6]]), np.full((2, 3), np.nan)])
    np.testing.assert_allclose(outputs[0], [[np.nan] * 3, *expected(np.array([[4, 5, 6]]))])
    assert np.isnan(outputs[1]).all()


@pytest.mark.parametrize("filler", [np.nan, 0.0])
def test_missing_points_are_not_fitted(filler):
    sets = clouds(50, 6, 6)
    scans = np.array([with_gaps(each, filler) for each in sets])
    task, clean = (loading.load(a=a, b=listed(sets))[0] for a in (scans, listed(sets)))
    assert (task.a.digest, task.a.format.mean) == (clean.a.digest, clean.a.format.mean)
    assert any(note.startswith("A: 150 ") for note in task.notes)
    with_one = np.insert(sets[0], 3, filler, axis=0)
    assert np.flatnonzero(~task.a.format.is_point([with_one])[0]).tolist() == [3]


def test_anchors_lose_the_rows_that_either_side_misses():
    sets, [known] = listed(clouds(50, 6, 6)), clouds(1, 6, 6)
    first, second = known.copy(), 2 * known
    first[1], second[4] = np.nan, np.nan
    task, _ = loading.load(a=sets, b=sets, anchors_a=first[None], anchors_b=second[None])
    np.testing.assert_array_equal(padding.unpadded(task.anchors.a)[0], known[[0, 2, 3, 5]])
    np.testing.assert_array_equal(task.anchors.b, 2 * task.anchors.a)


def test_a_meshs_vertices_at_the_origin_are_no_padding(mapping, tmp_path):
    corners = np.array([[1.5, 1, 1], [1, 2, 1], [0, 0, 0], [0, 0, 0]])
    trimesh.Trimesh(corners, [[0, 1, 2], [1, 0, 3]], process=False).export(tmp_path / "in.ply")
    kind.KIND.map_files(kind.KIND.mapper_of(mapping, 0), tmp_path / "in.ply", tmp_path / "out.ply")
    mapped = trimesh.load(tmp_path / "out.ply", process=False).vertices
    np.testing.assert_allclose(mapped, expected(corners), atol=1e-4)


def test_scores_leave_the_padding_out():
    targets = clouds(20, 4, 9)
    scores = score_pairs(padding.pad([each + 0.1 for each in targets]), padding.pad(targets))
    error = 0.01 / (2 * np.vstack(targets).var(0).mean())
    assert scores == pytest.approx({"l1": 0.1, "top1": 1, "relative_error": error})
    reversed_ = padding.pad([each[::-1] for each in targets])
    assert matched_error(reversed_, padding.pad(targets)) == {"matched_error": 0}


def test_a_folder_of_mixed_formats_is_read_and_mapped(tmp_path):
    sets, folder = clouds(42, 3, 9), tmp_path / "in"
    folder.mkdir()
    for index, cloud in enumerate(sets):
        path = folder / f"{index:02}.{('npy', 'xyz', 'ply')[index % 3]}"
        if path.suffix == ".ply":
            trimesh.PointCloud(cloud).export(path)
        else:
            (np.save if path.suffix == ".npy" else np.savetxt)(path, cloud)
    task, same = (loading.load(a=a, b=listed(sets))[0] for a in (folder, listed(sets)))
    np.testing.assert_allclose(task.a.train, same.a.train, atol=1e-6)
    assert apply(folder, tmp_path / "out") == 42
    read = {"00.npy": np.load, "01.xyz": np.loadtxt, "02.ply": lambda p: trimesh.load(p).vertices}
    for cloud, (name, load) in zip(sets, read.items(), strict=False):
        np.testing.assert_allclose(load(tmp_path / "out" / name), cloud @ MATRIX + 0.25, atol=1e-5)
    apply(folder / "00.npy", tmp_path / "one.ply")
    np.testing.assert_allclose(trimesh.load(tmp_path / "one.ply").vertices, sets[0] @ MATRIX + 0.25)


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_mesh_keeps_its_faces_and_colours_and_its_normals_follow(tmp_path, encoding):
    mesh = trimesh.creation.icosphere(1)
    mesh.visual.vertex_colors = np.random.default_rng(0).integers(0, 256, (42, 4))
    mesh.vertex_normals = mesh.vertices
    mesh.export(tmp_path / "in.ply", encoding=encoding, vertex_normal=True)
    apply(tmp_path / "in.ply", tmp_path / "out.ply")
    content = (tmp_path / "out.ply").read_bytes()
    mapped, normals = (
        trimesh.exchange.ply.load_ply(io.BytesIO(content)),
        mesh.vertices @ np.linalg.inv(MATRIX).T,
    )
    assert encoding.encode() in content[:30]
    np.testing.assert_allclose(mapped["vertices"], mesh.vertices @ MATRIX + 0.25, atol=1e-5)
    np.testing.assert_allclose(mapped["vertex_normals"], trimesh.unitize(normals), atol=1e-5)
    np.testing.assert_array_equal(mapped["faces"], mesh.faces[:, ::-1])  # as MATRIX reflects
    np.testing.assert_array_equal(mapped["vertex_colors"], mesh.visual.vertex_colors)


def test_whole_number_coordinates_become_doubles(tmp_path):
    names = "".join(f"property short {name}\n" for name in ("x", "y", "z", "label"))
    header = f"ply\nformat binary_big_endian 1.0\nelement vertex 2\n{names}end_header\n"
    values = np.array([[1, 2, 3, 7], [4, 5, 6, 9]], ">i2")
    (tmp_path / "in.ply").write_bytes(header.encode() + values.tobytes())
    apply(tmp_path / "in.ply", tmp_path / "out.ply")
    mapped = trimesh.load(tmp_path / "out.ply")
    np.testing.assert_array_equal(mapped.vertices, values[:, :3] @ MATRIX + 0.25)
    assert mapped.metadata["_ply_raw"]["vertex"]["data"]["label"].tolist() == [7, 9]


@pytest.mark.parametrize("is_text", [True, False])
def test_a_small_cloud_far_from_the_origin_keeps_its_shape(tmp_path, is_text):
    points, far = np.array([[0.125, 0, 0], [0, 1.25, 0]]), 5_000_000
    header = PLY if is_text else PLY.replace("ascii", "binary_little_endian")
    with (tmp_path / "in.ply").open("wb") as file:
        file.write(header.encode())
        np.savetxt(file, points + far) if is_text else file.write(points.astype("<f4").tobytes())
    apply(tmp_path / "in.ply", tmp_path / "out.ply", lambda sets: [sets[0] + far])
    mapped = trimesh.load(tmp_path / "out.ply").vertices
    np.testing.assert_array_equal(mapped, points + far * (1 + is_text))


def test_an_xyz_file_keeps_its_further_columns(tmp_path):
    (tmp_path / "in.xyz").write_text("# scan\n1,0,0,0,0,1,255\n0,1,0,0,0,-1,17\n")
    apply(tmp_path / "in.xyz", tmp_path / "out.xyz")
    wanted = [[2.25, 1.25, 0.25, 0, 0, -1, 255], [0.25, 1.25, 0.25, 0, 0, 1, 17]]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.xyz", delimiter=","), wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.xyz", "x y z\n1 2 3\n", "not a table of points"),
        ("bad.xyz", "1 2 3\n1 2 3 4\n", "line 2 has 4 cells"),
        ("bad.xyz", "# id x y z\n1 2 3 4\n", "other columns before x"),
        ("bad.ply", PLY + "1 2 3 4\n5 6\n", "does not match the header"),
        ("bad.ply", PLY + "1 2 3\n", "shorter than"),
        ("bad.ply", PLY.replace("ascii", "binary_big_endian") + 23 * "0", "shorter than"),
        ("bad.ply", PLY.replace("ascii", "binary_big_endian") + 25 * "0", "longer than"),
        ("bad.ply", PLY.replace(" z", " t") + 2 * "1 2 3\n", "lack x, y or z"),
        ("bad.xyz", "1 2\n", "2 columns"),
        ("bad.xyz", "1 2 3\n1 inf 3\n", "point 2, column 2"),
        ("bad.ply", "ply\nformat ascii 1.0\nelement vertex 2\n", "not a whole PLY"),
        ("bad.xyz", "1,5 2,5 3,5\n", "decimal points"),
        ("bad.xyz", "1,,2,3\n", "not a table of points"),
        ("bad.ply", PLY + "1 2 3\n1 2 3\n4 5 6\n", "not a whole PLY"),
        ("bad.ply", PLY + "1 2 3\n4 5 6 7\n", "not a whole PLY"),
        ("bad.ply", PLY.replace("ascii", "binary_bg_endian") + 24 * "0", "not a whole PLY"),
    ],
)
def test_bad_clouds_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        apply(tmp_path / name, tmp_path / "out.npy")
