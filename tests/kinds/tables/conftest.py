import numpy as np
import pytest

from mcm.kinds.tables.loading import TableOptions, open_table


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def read():
    """Returns a table's values, column names and ids."""

    def read(source, **options):
        table = open_table(source, TableOptions(**options))
        chunks = list(table.chunks)
        values = np.concatenate([np.empty((0, table.width)), *(chunk.values for chunk in chunks)])
        return values.tolist(), table.columns, [name for chunk in chunks for name in chunk.ids]

    return read
