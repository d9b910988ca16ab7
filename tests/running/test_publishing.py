import pytest

from qpkg.running.publishing import OUR_PAGES, publish


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".qpkg" not in path.name)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


MINE = {"CNAME": "example.org", ".git/HEAD": "ref"}


def test_building_never_replaces_someone_elses_site(tmp_path, command):
    theirs = MINE | {".buildinfo": "Sphinx", "index.html": "theirs"}
    write(tmp_path / "html", theirs)
    done = command("book", "--no-execute", "--out", tmp_path)
    assert done.returncode == 1 and "not a built book" in done.stderr
    assert read(tmp_path / "html") == theirs


def test_a_rebuild_replaces_only_what_a_build_wrote(tmp_path):
    site = write(tmp_path / "site", MINE)
    publish(write(tmp_path / "1", {"index.html": "1", "a/gone.html": "1"}), site)
    write(site, {"a/notes.txt": "mine"})
    publish(write(tmp_path / "2", {"index.html": "2"}), site)
    kept = MINE | {"a/notes.txt": "mine", "index.html": "2"}
    assert read(site) == kept
    with pytest.raises(ValueError, match=r"notes\.txt is not qpkg's"):
        publish(write(tmp_path / "3", {"index.html": "3", "a/notes.txt": "3"}), site)
    write(site, {"index.html": "edited"})
    with pytest.raises(ValueError, match=r"index\.html has changed"):
        publish(write(tmp_path / "4", {"index.html": "4"}), site)
    assert read(site) == kept | {"index.html": "edited"}


def test_a_site_of_the_first_release_is_rebuilt_around_its_owners_files(tmp_path):
    site = write(tmp_path / "site", MINE | dict.fromkeys(OUR_PAGES, "old"))
    publish(write(tmp_path / "new", dict.fromkeys(OUR_PAGES, "new")), site)
    assert read(site) == MINE | dict.fromkeys(OUR_PAGES, "new")
