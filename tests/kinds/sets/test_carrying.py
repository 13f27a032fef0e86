"""What `apply` does not map comes through every format of sets, or the file is refused."""

import io
import struct

import numpy as np
import pytest
import trimesh

from mcm import InputError
from mcm.io import formats
from mcm.kinds import sets as kind
from mcm.kinds.kind import Mapper
from mcm.kinds.sets.format import SetFormat

FORMAT = SetFormat(8, (0.0, 0.0, 0.0), 1.0)
ENCODINGS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
CODES = {"char": "b", "uchar": "B", "short": "h", "uint": "I", "int": "i", "int64": "q"}
CODES |= {"uint64": "Q", "float": "f", "double": "d"}
XYZ = ["float x", "float y", "float z"]
CORNERS = [[0, 0, 0], [4, 0, 0], [0, 2, 0], [0, 0, 1]]
FACES = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]


def apply(input, output, order=(0, 1, 2), **flags):
    """The mapping only reorders the axes, so exchanging two of them reflects."""

    def function(sets):
        mapped = [np.float64(each)[:, list(order)] for each in sets]
        return mapped if isinstance(sets, list) else np.array(mapped)

    target = SetFormat(8, (0.0,) * len(order), 1.0)
    return kind.KIND.map_files(Mapper(function, FORMAT, target), input, output, **flags)


def mapped(folder, suffix, content, order=(0, 1, 2), to=""):
    source, output = folder / f"in{suffix}", folder / f"out{to or suffix}"
    source.write_bytes(content)
    apply(source, output, order)
    return output.read_bytes()


def ply(encoding="ascii", newline=b"\n", comment=b"", **elements):
    """Each element is its properties' declarations and its records."""
    header, body = [b"ply", f"format {encoding} 1.0".encode(), *filter(None, [comment])], b""
    for name, (properties, records) in elements.items():
        header.append(f"element {name} {len(records)}".encode())
        header += [f"property {each}".encode() for each in properties]
        for record in records:
            codes, values = ENCODINGS[encoding], []
            for declared, value in zip(properties, record, strict=True):
                words = declared.split()
                if words[0] == "list":
                    codes += CODES[words[1]] + CODES[words[2]] * len(value)
                    values += [len(value), *value]
                else:
                    codes += CODES[words[0]]
                    values.append(value)
            text = " ".join(map(str, values)).encode() + newline
            body += text if encoding == "ascii" else struct.pack(codes, *values)
    return newline.join([*header, b"end_header", body])


def random_points(generator):
    points = generator.normal(generator.choice([0, 5e6]), 1, (generator.integers(1, 20), 3))
    points[generator.random(len(points)) < 0.2] = np.nan
    return points


def random_ply(generator):
    def value(name):
        if name in ("float", "double"):
            return float(generator.normal(0, 1e9))
        limits = np.iinfo(CODES[name])
        return int(generator.integers(limits.min, limits.max, dtype=CODES[name]))

    points, precision = random_points(generator).tolist(), generator.choice(["float", "double"])
    types = generator.choice(list(CODES), generator.integers(5))
    properties = [f"{precision} {name}" for name in ("x", "y", "z", "nx", "ny", "nz")]
    properties += [*(f"{name} p{at}" for at, name in enumerate(types)), "list uint short seen"]
    vertices = [
        [
            *point,
            *generator.normal(size=3).tolist(),
            *map(value, types),
            [7] * generator.integers(3),
        ]
        for point in points
    ]
    faces = [
        [generator.integers(len(points), size=size).tolist(), value("int64")]
        for size in generator.integers(3, 6, generator.integers(4))
    ]
    elements = {
        "vertex": (properties, vertices),
        "face": (["list uchar int vertex_indices", "int64 id"], faces),
        "edge": ([], []),  # as the Point Cloud Library writes its faces
        "camera": (["double time"], [[value("double")]]),
    }
    encoding, newline = generator.choice(list(ENCODINGS)), [b"\n", b"\r\n"][generator.integers(2)]
    shuffled = {name: elements[name] for name in generator.permutation(list(elements))}
    content = ply(encoding, newline, b"comment Cr\xe9\xe9 avant end_header", **shuffled)
    return content if encoding == "ascii" else content + newline * generator.integers(2)


def random_xyz(generator):
    gap, newline = generator.choice([" ", "\t", ",", ", ", "   "]), generator.choice(["\n", "\r\n"])
    lines, has_normals = ["# Cr\xe9\xe9", ""], generator.integers(2)
    for point in random_points(generator).tolist():
        normal = [f"{x:.6f}" for x in trimesh.unitize(generator.normal(size=3))]
        others = [str(generator.integers(2**62)), "007", "1.50", "\xe9rable"]
        cells = [*map(repr, point), *(normal if has_normals else []), *others]
        lines.append(
            generator.choice(["", " "]) + gap.join(cells) + generator.choice(["", " // ok"])
        )
    return newline.join(lines).encode("latin-1")


def random_array(generator):
    points = random_points(generator) % 10
    points = np.stack([points, points + 1]) if generator.integers(2) else points
    return points.astype(generator.choice(["f4", "f8"]))


def random_npy(generator):
    np.save(file := io.BytesIO(), random_array(generator))
    return file.getvalue()


def random_npz(generator):
    others = {"ids": generator.integers(2**62, size=4), "site": "Z\xfcrich"}
    np.savez_compressed(file := io.BytesIO(), scan=random_array(generator), **others)
    return file.getvalue()


RANDOM = {".ply": random_ply, ".xyz": random_xyz, ".npy": random_npy, ".npz": random_npz}


@pytest.mark.parametrize("suffix", formats.suffixes("cloud"))
def test_a_mapping_that_does_nothing_gives_back_what_it_was_given(suffix, tmp_path):
    def arrays(content):
        with np.load(io.BytesIO(content)) as stored:
            return [(name, x.dtype, x.shape, x.tobytes()) for name, x in stored.items()]

    comparable = arrays if suffix == ".npz" else bytes
    for seed in range(40):
        (folder := tmp_path / str(seed)).mkdir()
        content = RANDOM[suffix](np.random.default_rng(seed))
        assert comparable(mapped(folder, suffix, content)) == comparable(content), seed


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("order", [(0, 2, 1), (1, 2, 0)])
def test_faces_keep_pointing_outwards(encoding, order, tmp_path):
    faces = ["list uchar int vertex_indices"], [[face] for face in FACES]
    content = mapped(tmp_path, ".ply", ply(encoding, vertex=(XYZ, CORNERS), face=faces), order)
    assert trimesh.load(io.BytesIO(content), "ply").volume == pytest.approx(4 / 3)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["n{}", "normal_{}", "scalar_N{}", "{}_normal"])
def test_a_reflection_changes_what_it_must_and_nothing_else(encoding, name, tmp_path):
    normals = [f"float {name.format(axis)}" for axis in "xyz"]
    vertex = [*XYZ, "int64 time", *normals]
    face = ["list uchar float texcoord", "list uchar int vertex_indices", *normals, "uchar red"]
    time = 1712345678123456789
    before = ply(
        encoding,
        vertex=(vertex, [[1, 2, 3, time, 0, 2, 0], [4, 5, 6, time + 1, 0, 0, 0]]),
        face=(
            face,
            [[[1, 2, 3, 4, 5, 6], [0, 1, 1], 0, 0, 1, 9], [[7] * 8, [1, 0, 0, 0], 1, 0, 0, 8]],
        ),
    )
    after = ply(
        encoding,
        vertex=(vertex, [[1, 3, 2, time, 0, 0, 2], [4, 6, 5, time + 1, 0, 0, 0]]),
        face=(
            face,
            [[[5, 6, 3, 4, 1, 2], [1, 1, 0], 0, 1, 0, 9], [[7] * 8, [0, 0, 0, 1], 1, 0, 0, 8]],
        ),
    )
    assert mapped(tmp_path, ".ply", before, (0, 2, 1)) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("1 2 3 1712345678123456789", "2 1 3 1712345678123456789"),
        (
            "1 2 3 1 0 0\n1 2 3 0 0 0\n1 2 3 nan nan nan",
            "2 1 3 0 1 0\n2 1 3 0 0 0\n2 1 3 nan nan nan",
        ),
        ("1 2 3 255 0 0 1 0 0", "2 1 3 255 0 0 0 1 0"),
        ("1,2,3,17,0.6,0.8,0,oak", "2,1,3,17,0.8,0.6,0,oak"),
        ("1 2 3 0.5 0.25 0.1", "2 1 3 0.5 0.25 0.1"),
        ("# x y z r g b\n1 2 3 1 0 0", "# x y z r g b\n2 1 3 1 0 0"),
        ("//X,Y,Z,Nx,Ny,Nz\n1,2,3,5,0,0", "//X,Y,Z,Nx,Ny,Nz\n2,1,3,0,5,0"),
    ],
)
def test_normals_are_found_in_an_xyz_file(before, after, tmp_path):
    assert mapped(tmp_path, ".xyz", before.encode(), (1, 0, 2)).decode() == after


@pytest.mark.parametrize("count", [(), (2,)])
def test_an_archives_normals_and_faces_follow(count, tmp_path):
    points = np.broadcast_to(np.float32(CORNERS), (*count, 4, 3))
    arrays = {
        "points": points,
        "normals": points / 2,
        "faces": FACES,
        "notes": np.array([{"a": 1}]),
    }
    np.savez(tmp_path / "in.npz", **arrays)
    apply(tmp_path / "in.npz", tmp_path / "out.npz", (1, 0, 2), array="points")
    with np.load(tmp_path / "out.npz", allow_pickle=True) as archive:
        np.testing.assert_array_equal(archive["points"], points[..., [1, 0, 2]], strict=True)
        np.testing.assert_allclose(archive["normals"], archive["points"] / 2, atol=1e-9)
        assert archive["faces"].tolist() == [face[::-1] for face in FACES]
        assert archive["notes"].tolist() == [{"a": 1}]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_xyz_file_takes_over_comments_and_properties(encoding, tmp_path):
    vertex = [*XYZ, "uint64 id", "double t"], [[1, 2, 3, 2**64 - 1, 1712345678.1234567]]
    content = mapped(
        tmp_path, ".ply", ply(encoding, comment=b"comment UTM", vertex=vertex), to=".xyz"
    )
    assert content == b"# UTM\n# x y z id t\n1 2 3 18446744073709551615 1712345678.1234567\n"


MESH = ply(vertex=(XYZ, CORNERS), face=(["list uchar int vertex_indices"], [[FACES[0]]]))
STRIPS = MESH.replace(b"face", b"tristrips")
RAYS = ply(vertex=([*XYZ, "float ux", "float uy", "float uz"], [[1, 2, 3, 0.6, 0.8, 0]]))


@pytest.mark.parametrize(
    ("name", "content", "output", "message"),
    [
        ("in.ply", MESH, "out.xyz", "cannot hold the input's face element"),
        ("in.ply", MESH, "out.npz", "cannot hold the input's face element"),
        ("in.ply", ply(vertex=([*XYZ, "uchar red"], [[1, 2, 3, 4]])), "out.npy", "input's red"),
        ("in.xyz", b"1 2 3 4", "out.ply", "further columns"),
        ("in.xyz", b"1 2 3 0.6 0.8 0", "out.npy", "input's normals"),
        ("in.xyz", b"# UTM\n1 2 3", "out.npy", "input's comments"),
        ("in.ply", STRIPS, "out.ply", "triangle strips"),
        ("in.ply", RAYS, "out.ply", "ux, uy, uz have unit length"),
        ("in.xyz", b"1 2 3 1 0 0\n1 2 3 0 1 0", "out.xyz", "columns 4 to 6 may or may not"),
        ("in.xyz", b"1 2 3 87 1 0 0", "out.xyz", "columns 5 to 7 may or may not"),
        ("in.xyz", b"1 2 3 .6 .8 0 0 .6 .8", "out.xyz", "columns 4 to 6 may or may not"),
    ],
)
def test_what_would_be_lost_or_wrong_is_refused(name, content, output, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        apply(tmp_path / name, tmp_path / output, (1, 0, 2))
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("b.xyz", b"1 2 3 .6 .8 0", "has normals"), ("b.ply", MESH, "holds 3 coordinates")],
)
def test_a_folder_is_refused_before_its_first_file_is_written(name, content, message, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.xyz").write_text("1 2 3 oak")
    (tmp_path / "in" / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        apply(tmp_path / "in", tmp_path / "out", (2, 0))
    assert not list(tmp_path.glob("out/*"))
    apply(tmp_path / "in/a.xyz", tmp_path / "a.xyz", (2, 0))
    assert (tmp_path / "a.xyz").read_text() == "3 1 oak"
