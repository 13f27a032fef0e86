"""A written report, as notebooks display it."""

import dataclasses
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Page:
    path: Path

    def _repr_html_(self) -> str:
        page = self.path.read_text(encoding="utf-8")
        return page[page.index("<main") : page.rindex("</main>") + len("</main>")]
