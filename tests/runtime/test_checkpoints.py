import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcm import InputError
from mcm.runtime import checkpoints, records
from mcm.training import TrainState


def _state(step):
    weights = jax.random.normal(jax.random.key(step), (20_000,))
    return TrainState(jnp.int32(step), jnp.zeros(2, jnp.uint32), {"net": weights}, {"clip": {}})


def _largest_file(folder):
    return max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)


def _flip_a_bit(folder):
    content = bytearray(_largest_file(folder).read_bytes())
    content[len(content) // 2] ^= 1
    _largest_file(folder).write_bytes(content)


def _truncate(folder):
    _largest_file(folder).write_bytes(b"")


def _empty(folder):
    folder.rename(folder.with_name(f"{folder.name}.orbax-checkpoint-tmp"))
    folder.mkdir()


def test_the_newest_is_restored_and_two_are_kept(tmp_path):
    assert checkpoints.restore(tmp_path, _state(0)) is None
    for step in (8, 9, 10):
        checkpoints.save(tmp_path, _state(step))
    restored = checkpoints.restore(tmp_path, _state(0))
    jax.tree.map(np.testing.assert_array_equal, restored, _state(10))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9"]


@pytest.mark.parametrize("damage", [_flip_a_bit, _truncate, _empty])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, caplog, damage):
    for step in (1, 2):
        checkpoints.save(tmp_path, _state(step))
    damage(tmp_path / "2")
    assert checkpoints.restore(tmp_path, _state(0)).step == 1
    assert "damaged" in caplog.text
    checkpoints.save(tmp_path, _state(2))
    assert checkpoints.restore(tmp_path, _state(0)).step == 2


def test_a_later_format_is_refused_and_kept(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(records, "FORMAT_VERSION", 99)
        checkpoints.save(tmp_path, _state(1))
    with pytest.raises(InputError, match="Upgrade"):
        checkpoints.restore(tmp_path, _state(0))
    assert (tmp_path / "1").is_dir()


@pytest.mark.parametrize("name", ["run[1]", "back\\slash", "a*b?{c}"])
def test_any_path_will_do(tmp_path, name):
    (tmp_path / name).mkdir()
    checkpoints.save(tmp_path / name / "checkpoints", _state(3))
    restored = checkpoints.restore(tmp_path / name / "checkpoints", _state(0))
    jax.tree.map(np.testing.assert_array_equal, restored, _state(3))
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("change", [{"added": jnp.zeros(2)}, {"net": jnp.zeros(2)}])
def test_a_mismatch_is_not_damage(tmp_path, change):
    checkpoints.save(tmp_path, _state(1))
    other = _state(0)._replace(params=_state(0).params | change)
    with pytest.raises(InputError, match=f"other arrays.*params/{min(change)}"):
        checkpoints.restore(tmp_path, other)
    assert checkpoints.restore(tmp_path, _state(0)).step == 1
