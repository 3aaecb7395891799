import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

PUBLIC_DATA = Path(os.environ.get("HEPMVA_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data files, which is not part of the project."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"The public data files are not in {PUBLIC_DATA}; set HEPMVA_DATA.")
    return PUBLIC_DATA


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """Keep the key that signs checkpoints out of the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield
