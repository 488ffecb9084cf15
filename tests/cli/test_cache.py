import pytest

from chestxai_jax.cli.main import main
from input_pipeline import cache_dir


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHESTXAI_CACHE", str(tmp_path))
    (cache_dir("store") / "planes").write_bytes(bytes(2_500_000))
    cache_dir("compiled")
    (tmp_path / "thesis").mkdir()
    return tmp_path


def test_list(cache, capsys):
    main(["cache"])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert lines == [["compiled", "0.0", "MB"], ["store", "2.5", "MB"], ["in", "all", "2.5", "MB"]]


def test_clear_deletes_only_what_is_ours(cache):
    main(["cache", "--clear", "store"])
    assert sorted(path.name for path in cache.iterdir()) == ["compiled", "thesis"]
    with pytest.raises(SystemExit, match="no part 'thesis'"):
        main(["cache", "--clear", "thesis"])
    main(["cache", "--clear"])
    assert [path.name for path in cache.iterdir()] == ["thesis"]
