import shutil

import pytest

from qpkg.data import SAMPLE


@pytest.fixture(scope="session")
def six_speakers(tmp_path_factory):
    """A flat folder of WORD_SPEAKER_N files, with words that a table could mistake."""
    folder = tmp_path_factory.mktemp("six") / "digits"
    folder.mkdir()
    for word, spoken in {"007": "yes", "null": "no", "=2+3": "stop"}.items():
        for number, clip in enumerate(sorted((SAMPLE / spoken).iterdir())[:36]):
            shutil.copy(clip, folder / f"{word}_voice{number // 6}_{number}.flac")
    return folder
