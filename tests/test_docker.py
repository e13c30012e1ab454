"""The image's entry point gives every user a cache that they can write."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "docker" / "entrypoint"

pytestmark = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="changes user")


@pytest.fixture
def cache():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path is closed to other users
        os.chmod(folder, 0o1777)
        yield Path(folder)


def cache_of(user, cache):
    use = 'mkdir -p "$NUMBA_CACHE_DIR" "$HOME/.cupy" && touch "$HOME/.cupy/kernel" && echo "$HOME"'
    command = ["sh", "-c", SCRIPT.read_text(), "entrypoint", "sh", "-c", use]
    environment = {"PATH": os.defpath, "SOFTMEANS_CACHE": str(cache), "TMPDIR": str(cache)}
    found = subprocess.check_output(command, user=user, env=environment, cwd=cache, text=True)
    return Path(found.strip())


def test_each_user_keeps_a_cache(cache):
    users = [1000, 1001, 1000]
    assert [cache_of(user, cache) for user in users] == [cache / str(user) for user in users]


def test_a_folder_that_another_user_made_is_not_used(cache):
    (cache / "1000").mkdir()
    (cache / "1000").chmod(0o777)
    assert cache_of(1000, cache) != cache / "1000"
