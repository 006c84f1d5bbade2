"""Environments inside the project, and code that is installed from it or generated into it."""

import json
import shutil
import sys


def test_an_environment_in_the_project_is_no_input(project, pythons):
    shutil.copytree(pythons["3.13"].parent.parent, project.root / "env", symlinks=True)
    project.write("a.py", "print(1)\n")
    project.unstale("run", "a", "--", "env/bin/python", "a.py")
    assert project.inputs("a") == set()
    assert "a.py" in project.record("a")["code"]["files"]
    shutil.rmtree(project.root / "env")
    assert project.states() == {"a": "fresh"}


def test_a_package_installed_from_a_folder_drifts_with_its_files(project, tmp_path):
    def install(digest, **origin):
        info = tmp_path / "site-packages/mine-1.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info.parent / "mine.py").write_text("K = 1\n")
        (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (info / "RECORD").write_text(f"mine.py,sha256={digest},6\nmine-1.dist-info/RECORD,,\n")
        (info / "direct_url.json").write_text(json.dumps(origin))

    install("a", url="file:///here", dir_info={})
    project.write("a.py", "import unstale, mine\nunstale.record('k', mine.K)\n")
    project.run(sys.executable, "a.py", env={"PYTHONPATH": str(tmp_path / "site-packages")})
    install("a", url="file:///elsewhere", dir_info={})
    assert project.states() == {"a": "fresh"}
    install("b", url="file:///here", dir_info={})
    assert project.states() == {"a": "env-drift"}


def test_generated_source_that_git_ignores_is_only_absent(project):
    project.write("version.py", "V = 1\n")
    project.write("a.py", "import unstale, version\nunstale.record('v', version.V)\n")
    project.python("a.py")
    (project.root / "version.py").unlink()
    assert project.states() == {"a": "stale"}
    project.write(".gitignore", "version.py\n")
    assert project.states() == {"a": "absent"}
