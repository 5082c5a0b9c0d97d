import json
import subprocess
import sys

import pytest
from inlining_programs import misjudged

# Its helpers are tiny, so the heuristic inlines them; it keeps those of `misjudged`.
SMALL = "static int one(int *p) { return *p; } int two(int *p) { return one(p) + one(p + 1); }"


def run(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True)


def extract_ir(*flags, cwd):
    """Runs the real mlgo-utils."""
    run(sys.executable, "-m", "mlgo.corpus.extract_ir", *flags, "--output_dir=corpus", cwd=cwd)
    return cwd / "corpus"


@pytest.fixture(scope="session")
def mlgo_corpus(llvm22, tmp_path_factory):
    root, entries = tmp_path_factory.mktemp("mlgo"), []
    for name, text in {"a": misjudged("a"), "b": misjudged("b"), "small": SMALL}.items():
        (root / f"{name}.c").write_text(text)
        command = f"clang-22 -Oz -Xclang -fembed-bitcode=all -c {name}.c -o {name}.o"
        run(*command.split(), cwd=root)
        entries.append({"directory": str(root), "command": command, "file": f"{name}.c"})
    (root / "compile_commands.json").write_text(json.dumps(entries))
    objcopy = f"--llvm_objcopy_path={llvm22.tool('llvm-objcopy')}"
    return extract_ir("--input=compile_commands.json", objcopy, cwd=root)


@pytest.fixture(scope="session")
def mlgo_thinlto_corpus(tmp_path_factory):
    """The back ends of a ThinLTO link, in which b imports from a."""
    root = tmp_path_factory.mktemp("thin")
    (root / "a.c").write_text(misjudged("a", 2))
    (root / "b.c").write_text("int first_a_0(int *); int f(int *p) { return first_a_0(p) + 2; }")
    flags = ["clang-22", "-Oz", "-flto=thin", "-fPIC", "-fvisibility=protected"]
    run(*flags, "-c", "a.c", "b.c", cwd=root)
    saving = "-Wl,--save-temps=import,--thinlto-emit-index-files"
    run(*flags, "-shared", "-fuse-ld=lld", saving, "a.o", "b.o", cwd=root)
    corpus = extract_ir("--thinlto_build=local", f"--obj_base_dir={root}", cwd=root)
    path = corpus / "corpus_description.json"
    path.write_text(path.read_text().replace('"<UNSPECIFIED>"', '"-Oz", "-fPIC", "-c"'))
    return corpus
