from contextlib import closing

import pytest

from mmsearch.catalog.catalog import Catalog
from tests.collection.conftest import (  # noqa: F401
    cheap,
    database,
    encoder,
    folder,
    library,
    photos,
    postgres,
    reopen,
)


@pytest.fixture
def as_released(folder, database):  # noqa: F811
    """Make the collection one that the first release wrote, just after its migration."""

    def age(*statements):
        with closing(Catalog(folder, database)) as catalog, catalog.database.transaction() as open_:
            open_.exec_driver_sql("UPDATE photos SET metadata_version = 1")
            open_.exec_driver_sql("UPDATE head SET unsound_contents = NULL")
            for statement in statements:
                open_.execute(statement)

    return age
