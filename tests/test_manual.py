"""What `make docs` generates from. MkDocs itself checks the site's links."""

import re
from pathlib import Path

from mcm.config import descriptions, keys
from scripts.manual import links, reference

ROOT = Path(__file__).parents[1]
MEANINGS = [each for topic in descriptions.BY_TOPIC.values() for each in topic.items()]


def test_every_key_has_one_description_and_nothing_else_has():
    assert sorted(key for key, _ in MEANINGS) == sorted(keys.flatten(keys.defaults()))
    assert all(meaning.endswith(".") for _, meaning in MEANINGS)


def test_the_keys_that_descriptions_name_exist():
    groups = "|".join({key.partition(".")[0] for key in keys.table() if "." in key})
    text = " ".join(meaning for _, meaning in MEANINGS)
    assert set(re.findall(rf"`((?:{groups})\.\w+)", text)) <= set(keys.table())


def test_the_page_of_keys_gives_defaults_and_limits():
    rows = {
        line.split("`")[1]: line for line in reference.config_keys().splitlines() if "| `" in line
    }
    assert rows.keys() == keys.table().keys()
    assert "| `0` |" in rows["seed"]
    assert "| unset |" in rows["k1"]
    assert "images:&nbsp;`discogan`<br>tables:&nbsp;`transport`" in rows["recipe"]
    assert "From 0 to 1." in rows["train.decay_share"]
    assert "Only for `norms`." in rows["norms.depth"]


def test_every_command_has_a_section():
    commands = [path.stem for path in ROOT.glob("mcm/*.py") if '"__main__"' in path.read_text()]
    assert sorted(commands) == sorted(reference.COMMANDS)


def test_links_follow_the_repositorys_files_into_the_site():
    text = "[a](../README.md#top) [b](../mcm/api.py) [c](../gone.py) [d](https://example.org/a)"
    moved, targets = links.relinked(text, Path("docs/sets.md"), ROOT)
    assert moved == (
        "[a](repository/README.md#top) [b](repository/mcm/api.py.md) [c](../gone.py) "
        "[d](https://example.org/a)"
    )
    assert targets == [Path("README.md"), Path("mcm/api.py")]
    assert links.relinked("[a](docs/sets.md)", Path("README.md"), ROOT)[0] == "[a](../sets.md)"
