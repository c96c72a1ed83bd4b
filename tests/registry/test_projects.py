import re

from actors.registry.projects import plain_project_name, projects_of


def test_a_project_is_a_work_tree_or_the_outermost_served_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for work_tree in ("", "shop", "shop/vendor/lib"):
        (tmp_path / work_tree / ".git").mkdir(parents=True)
    expected = {
        "": "",
        "shop/web": "shop",
        "shop/api": "shop",
        "shop/vendor/lib/demo": "shop/vendor/lib",
        "notes": "notes",
        "notes/site/dist": "notes",
        "notes-old": "notes-old",
    }
    absolute = {str(tmp_path / directory): str(tmp_path / project) for directory, project in expected.items()}
    assert projects_of(absolute.keys()) == absolute


def test_a_projects_plain_name_suits_a_database_and_tells_namesakes_apart():
    folders = ["/a/My Shop.v2", "/b/My Shop.v2", "/a/2048", "/a/商店", "/a/pg_tools", f"/a/{'long-' * 40}"]
    names = list(map(plain_project_name, folders))
    assert len(set(names)) == len(folders)
    assert all(re.fullmatch(r"(?!pg_)[a-z][a-z0-9_]{8,38}", name) for name in names)
    assert [name[:-9] for name in names[:4]] == ["my_shop_v2", "my_shop_v2", "project_2048", "project"]
