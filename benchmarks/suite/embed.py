"""Embeds disjoint texts with several sentence models, for the suite.

    python -m benchmarks.suite.embed FOLDER

It needs sentence-transformers, and Debian's packages wordnet-base and fortunes. Rows of the parts
"a" and "b" share no text, and row i of every model's "test" part is the same text.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

_SHARE, _ROWS, _TEST_ROWS = Path("/usr/share"), 5000, 2000
_MODELS = {  # each with the prefix that it was trained with, and the parts that it embeds
    "l6": ("sentence-transformers/all-MiniLM-L6-v2", "", ["wordnet-a", "wordnet-test"]),
    "e5": ("intfloat/e5-small-v2", "query: ", ["wordnet-b", "wordnet-test", "fortunes-b"]),
    "mpnet": ("sentence-transformers/all-mpnet-base-v2", "", ["wordnet-b", "wordnet-test"]),
}


def _parts(texts: list[str]) -> dict[str, list[str]]:
    distinct = sorted({" ".join(words) for text in texts if len(words := text.lower().split()) > 2})
    dealt = [distinct[at] for at in np.random.default_rng(0).permutation(len(distinct))]
    return {"test": dealt[:_TEST_ROWS], "a": dealt[_TEST_ROWS::2], "b": dealt[_TEST_ROWS + 1 :: 2]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder / "embeddings"
    folder.mkdir(parents=True, exist_ok=True)
    entries = "".join(path.read_text("latin-1") for path in _SHARE.glob("wordnet/data.*"))
    jars = (path.with_suffix("") for path in _SHARE.glob("games/fortunes/*.dat"))
    corpora = {
        "wordnet": _parts(re.findall(r'^\d.*?\| (.*?)(?:; ".*)?$', entries, re.MULTILINE)),
        "fortunes": _parts(
            [text for jar in jars for text in jar.read_text("latin-1").split("\n%\n")]
        ),
    }
    for name, (checkpoint, prefix, parts) in _MODELS.items():
        model = SentenceTransformer(checkpoint)
        model.max_seq_length = 64
        for corpus, part in (each.split("-") for each in parts):
            texts = corpora[corpus][part][:_ROWS]
            vectors = model.encode(texts, prompt=prefix, normalize_embeddings=True)
            np.save(folder / f"{corpus}-{name}-{part}.npy", vectors)


if __name__ == "__main__":
    main()
