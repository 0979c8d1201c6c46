import pytest
from support.certificates import certify
from support.databases import postgres
from support.process import server_folder


@pytest.fixture(scope="session")
def database():
    """A PostgreSQL with a table `notes`."""
    with server_folder() as folder, postgres(certify(folder)) as server:
        yield server
