"""Commands work with no TensorFlow, and for a user with few rights."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from inlining_programs import make_corpus, misjudged

from compiler_opt.compiler.plugin_build import training_plugin
from compiler_opt.core import files
from compiler_opt.core.errors import ConfigError

# Root gives up its right to ignore permissions, and so meets them as any user does.
AS_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(tensorflow=None, tf_agents=None, tensorflow_probability=None)
from compiler_opt.cli.main import main
main()
"""


def python(*words, **environment):
    command = [*AS_USER * (os.getuid() == 0), sys.executable, "-c", *map(str, words)]
    env = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    return result


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, llvm22):
    return make_corpus(tmp_path_factory.mktemp("tiny"), llvm22, {"a.c": misjudged("a", 1)}).root


def test_tune_needs_no_tensorflow_nor_to_write_its_cache_nor_to_read_path(corpus, llvm22, tmp_path):
    built = training_plugin(llvm22).parent
    copy = shutil.copytree(built, tmp_path / "cache/native" / built.name)
    (tmp_path / "private/bin").mkdir(parents=True)
    (tmp_path / "private").chmod(0)
    for path in (*copy.iterdir(), copy, *copy.parents[:2]):
        path.chmod(0o555)
    words = ["tune", f"--data_path={corpus}", f"--root_dir={tmp_path}/run", "--num_rounds=1"]
    result = python(
        *(WITHOUT_TENSORFLOW, *words, "--decisions=inlining", "--num_workers=1"),
        COMPILER_OPT_CACHE=tmp_path / "cache",
        HOME=tmp_path / "private",
        PATH=f"{tmp_path}/private/bin:{os.environ['PATH']}",
    )
    (tmp_path / "private").chmod(0o700)
    assert result.returncode == 0 and "Building" not in result.stderr, result.stderr
    assert "Stored size" in (tmp_path / "run/report.html").read_text()


def test_training_says_how_to_get_tensorflow(corpus, tmp_path):
    words = ["train_locally", f"--data_path={corpus}", f"--root_dir={tmp_path}"]
    result = python(WITHOUT_TENSORFLOW, *words)
    assert result.returncode == 1
    assert "needs TensorFlow" in result.stderr and "python3.11 -m venv" in result.stderr


def test_the_demo_says_so_before_it_fetches_anything(tmp_path):
    result = python(WITHOUT_TENSORFLOW, "demo", f"--root_dir={tmp_path}/demo")
    assert result.returncode == 1 and "needs TensorFlow" in result.stderr
    assert not result.stdout and not (tmp_path / "demo").exists()


def test_what_a_read_only_cache_lacks_goes_among_temporary_files(tmp_path):
    (tmp_path / "cache").mkdir(0o555)
    code = "from compiler_opt.core.files import *; print(cached_file(Path('native/x')))"
    result = python(code, COMPILER_OPT_CACHE=tmp_path / "cache", TMPDIR=tmp_path)
    assert result.stdout == f"{tmp_path}/compiler-opt-cache-{os.getuid()}/native/x\n"


def test_a_user_with_no_home_gets_a_cache_that_no_one_else_can_write(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "COMPILER_OPT_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    spare = files.cached_file(Path("native/x")).parents[1]
    assert (spare.parent, spare.stat().st_mode & 0o777) == (tmp_path, 0o700)
    spare.chmod(0o777)
    with pytest.raises(ConfigError, match="Set COMPILER_OPT_CACHE"):
        files.cached_file(Path("native/x"))
