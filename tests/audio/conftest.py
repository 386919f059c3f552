import pytest


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="recording.wav"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
