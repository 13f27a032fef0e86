import pytest

from mcm.errors import InputError
from mcm.io import table
from mcm.kinds.tables.loading import TableOptions, open_table

WORDS = ["the", "a", "b", "c", "d"]
VALUES = [[at + 1.125, at + 2.375] for at in range(5)]


def read(path, first="", words=WORDS):
    rows = (f"{word} {x} {y}\n" for word, (x, y) in zip(words, VALUES, strict=True))
    path.write_text(first + "".join(rows))
    rows = table.whole(open_table(path, TableOptions()))
    return rows.ids, rows.values.tolist()


@pytest.mark.parametrize("name", ["a.vec", "a.txt"])
@pytest.mark.parametrize("declared", [20, 4])
def test_a_file_holds_the_words_that_it_declares(name, declared, tmp_path):
    with pytest.raises(InputError, match=f"declares {declared} words .* holds 5.* with 5"):
        read(tmp_path / name, f"{declared} 2\n")
    assert read(tmp_path / name, "5 2\n") == (WORDS, VALUES)


@pytest.mark.parametrize("first", ["", "5 2\n"])
@pytest.mark.parametrize("word", [". . .", "at name@domain.com", "1 1/2", ".\xa0.\xa0."])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_word_may_hold_spaces(first, word, place, tmp_path):
    words = [*WORDS[:place], word, *WORDS[place + 1 :]]
    assert read(tmp_path / "a.txt", first, words) == (words, VALUES)


def test_a_value_too_many_is_no_part_of_a_word(tmp_path):
    with pytest.raises(InputError, match="row 3 has 4 cells"):
        read(tmp_path / "a.txt", words=["the", "a", "b 0.5", "c", "d"])
