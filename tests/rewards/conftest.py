import pytest
from inlining_programs import TEMPLATES, make_corpus, misjudged

from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.studies.ir2native import load_estimator

_STATEMENTS = (
    "x = (x + p[{n}]) ^ p[{n} + 1];",
    "x += probe(x - {n});",
    "p[{n}] = x * p[2];",
    "x -= p[{n}] & p[1];",
    "if (x > {n}) p[{n} + 3] = probe(x);",
)


def assorted(seed):
    """C functions of many lengths, whose sizes do not follow from instruction counts alone."""
    lines = ["int probe(int);"]
    for index in range(40):
        kinds = [(index + n * (index % 3) + seed) % 5 for n in range(1 + (index + seed) % 7)]
        body = " ".join(_STATEMENTS[kind].format(n=n) for n, kind in enumerate(kinds))
        lines.append(f"int f{seed}_{index}(int *p, int x) {{ {body} return x; }}")
    return "\n".join(lines)


def _projects(folder, toolchain, sources):
    for name, files in sources.items():
        (folder / "all").mkdir(exist_ok=True)
        (folder / "all" / name).symlink_to(make_corpus(folder / name, toolchain, files).root)
    return folder / "all"


@pytest.fixture(scope="session")
def projects(tmp_path_factory, llvm22):
    """A folder of two small projects. By default, the second is held out."""
    sources = {
        "first": {f"m{n}.c": misjudged(f"m{n}", 4 + n) for n in range(3)},
        "second<b>": {"other.c": misjudged("other"), "empty.c": "extern int nothing;"},
    }
    return _projects(tmp_path_factory.mktemp("projects"), llvm22, sources)


@pytest.fixture(scope="session")
def corpora(projects):
    return load_corpora(projects)


@pytest.fixture(scope="session")
def runner(llvm22):
    return CompilationRunner.create(llvm22)


@pytest.fixture(scope="session")
def templates(tmp_path_factory, llvm19):
    """A C++ module that both compilers can read."""
    return make_corpus(tmp_path_factory.mktemp("cpp"), llvm19, {"a.cpp": TEMPLATES}).modules[0]


@pytest.fixture(scope="session")
def estimator_folder(tmp_path_factory, llvm22, cli):
    folder = tmp_path_factory.mktemp("estimator")
    sources = {
        "seen": {"a.c": assorted(0), "b.c": assorted(1), "c.c": misjudged("c", 2)},
        "unseen": {"d.c": assorted(2), "e.c": misjudged("e")},
    }
    words = [f"--data_path={_projects(folder, llvm22, sources)}", f"--root_dir={folder / 'out'}"]
    cli("train_ir2native", *words, "--num_workers=1", "--gin_bindings=Ir2Native.steps=500")
    return folder / "out"


@pytest.fixture(scope="session")
def estimator(estimator_folder):
    return load_estimator(estimator_folder)
