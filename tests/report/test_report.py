"""The report accounts for every byte and says what changed it, in a real browser."""

import json
import shutil
import subprocess

import pytest
from inlining_programs import FLAGS, make_corpus, misjudged
from playwright.sync_api import sync_playwright

from compiler_opt.evaluation.breakdown import break_down
from compiler_opt.evaluation.report import print_table, write_report
from compiler_opt.evaluation.sizes import Build, Sizes
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.rules import Rule
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.tune import TuneConfig, tune

MARKUP = '</script><img src=x onerror="document.title=1">'
LONG_NAME = "measure_" + "very_" * 30 + "long"
SOURCES = {
    "a.c": misjudged("a", helpers=2),
    "b.cpp": f"namespace shapes {{ int {LONG_NAME}(int x, char) {{ return x * 77 + 5; }} }}",
}
TWINS = {
    "one.c": """
        int table[25] = {1}, zeros[99];
        __attribute__((noinline)) static int own(int x) { return x * x + 9; }
        int twin_a(int *p) { return p[0] * p[1] + p[2]; }
        int one(int x) { return own(x) + 1; }""",
    "two.c": """
        __attribute__((noinline)) static int own(int x) { return x * x * x * x - x * 1234567; }
        int twin_b(int *p) { return p[0] * p[1] + p[2]; }
        int two(int x) { return own(x) + 2; }""",
    "library.c": "int supplied(int x) { return x - 3; }",
}


def run(*words, cwd=None):
    return subprocess.run(words, cwd=cwd, check=True, capture_output=True, text=True).stdout


def stored(llvm, path):
    return sum(map(int, run(llvm.tool("llvm-size"), path).splitlines()[1].split()[:2]))


def by_name(rows):
    return {row["name"]: row for row in rows}


def twins(folder, llvm, target, *link_flags):
    for name, text in TWINS.items():
        (folder / name).write_text(text)
    run(llvm.clang, f"--target={target}", *FLAGS, "-c", *TWINS, cwd=folder)
    objects = ["one.o", "two.o", "library.o"]
    linker = [llvm.tool("ld.lld"), "-shared", "-Bsymbolic", "--icf=all", *link_flags]
    run(*linker, "--ignore-function-address-equality", *objects, "-o", "out", cwd=folder)
    inputs = {name: (folder / name).read_bytes() for name in objects[:2]}
    return Build(None, {}, {}, (folder / "out").read_bytes(), Sizes(0, 0, 0), "command", inputs)


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "thumbv7m-none-eabi", "riscv32", "powerpc-linux-gnu"]
)
def test_each_byte_is_counted_once_under_its_own_file(llvm22, tmp_path, target):
    build = twins(tmp_path, llvm22, target)
    found = break_down(build, build, [Rule("two.c:own", "skip", "licm", 4)], llvm22)
    for view in ("sections", "files", "symbols"):
        assert sum(row["policy"] for row in found[view]) == stored(llvm22, tmp_path / "out")
    rows = by_name(found["symbols"])
    listing = run(llvm22.tool("llvm-nm"), "--format=posix", tmp_path / "out").splitlines()
    sizes = {line.split()[0]: int(line.split()[3], 16) for line in listing}
    for name, file in (("twin_a", "one.o"), ("two", "two.o"), ("supplied", "[libraries]")):
        assert (rows[name]["file"], rows[name]["policy"]) == (file, sizes[name])
    assert (rows["table"]["policy"], rows["twin_b"]["policy"]) == (100, 0)
    assert "zeros" not in rows
    assert found["symbols"][rows["twin_b"]["policy_folded_into"]]["name"] == "twin_a"
    own = {row["file"]: "rules" in row for row in found["symbols"] if row["name"] == "own"}
    assert own == {"one.o": False, "two.o": True}


def test_a_stripped_binary_still_adds_up(llvm22, tmp_path):
    build = twins(tmp_path, llvm22, "x86_64-linux-gnu", "--strip-all")
    rows = by_name(break_down(build, build, [], llvm22)["symbols"])
    assert sum(row["policy"] for row in rows.values()) == stored(llvm22, tmp_path / "out")
    assert "own" not in rows and rows["[unattributed] .text"]["policy"] > 0


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, llvm22):
    """The folder of one round of tuning under LTO."""
    root = tmp_path_factory.mktemp("report")
    corpus = make_corpus(root, llvm22, SOURCES, [*FLAGS, "-flto"])
    link = f"{llvm22.clang} -Oz -flto -fuse-ld=lld -shared a.c.o b.cpp.o -o out.so"
    project = ProjectConfig(corpus.root, llvm22.clang, link_command=link, link_dir=root / "src")
    tune(TuneConfig(project, root / "run", num_rounds=1, decisions=["inlining"]), InlineExecutor())
    return root / "run"


@pytest.fixture
def results(tuned):
    return json.loads((tuned / "results.json").read_text())


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "Install Chromium; tools/test does."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a folder's report, which may load nothing else and may raise no error."""
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert (len(requests), errors) == (1, [])


def shown(page):
    return page.locator("#bytes tbody .name").all_inner_texts()


def column(page, number):
    cells = page.locator(f"#bytes tbody td:nth-child({number})").all_inner_texts()
    return [int(cell.replace(",", "")) for cell in cells]


def test_the_page_leads_with_the_binary_and_every_view_adds_up_to_it(tuned, results, visit, capsys):
    page = visit(tuned)
    before, after = (results[side]["stored_bytes"] for side in ("baseline", "policy"))
    assert after < before
    assert f"{before:,} to {after:,} bytes" in page.inner_text("h1")
    print_table(results)
    assert page.inner_text("h1") in capsys.readouterr().out
    for view in ("symbols", "sections", "files"):
        page.click(f"[data-view={view}]")
        assert (sum(column(page, 2)), sum(column(page, 3))) == (before, after)
    page.click("#bytes tbody button:has-text('b.cpp')")
    assert shown(page) == [f"shapes::{LONG_NAME}(int, char)"]


def test_a_callee_that_was_inlined_stands_beside_its_caller(tuned, visit):
    page = visit(tuned)
    page.fill("#search", "FIRST_a_0")
    assert shown(page) == ["first_a_0"]
    assert "→ 0)" in page.inner_text("#bytes tbody li:has-text('helper_a_0')")
    page.click("#bytes tbody li a:has-text('helper_a_0')")
    callee = page.inner_text("#bytes tbody tr:has(.name:text-is('helper_a_0'))")
    assert "first_a_0 (" in callee and "second_a_0 (" in callee


def test_advice_frames_and_rules_are_shown_as_text(results, visit, tmp_path):
    (breakdown,) = results["breakdown"].values()
    rule = {"rule": MARKUP, "kind": "inline", "choice": "g@2", "bytes_saved": 7, "callee": 0}
    breakdown["symbols"][0] |= {"name": MARKUP, "file": MARKUP, "rules": [rule]}
    results["advice"] = [{"flags": [MARKUP], "where": "both", "bytes_saved": 1234, "effect": "Ab."}]
    results["frames"]["grew"] = [{"name": MARKUP, "baseline": 8, "policy": 24}]
    write_report(results, tmp_path)
    page = visit(tmp_path)
    assert MARKUP in shown(page)
    assert f"Inlines call 2 to {MARKUP}" in page.inner_text("#bytes li:has-text('saved 7 bytes')")
    assert f"{MARKUP}\tcompile and link\t1,234\tAb." in page.inner_text("#advice")
    assert f"{MARKUP}\t8\t24\t+16" in page.inner_text("#frames")
    assert page.locator("img").count() == 0


def test_ten_thousand_functions_can_be_searched_and_sorted(results, visit, tmp_path):
    (breakdown,) = results["breakdown"].values()
    breakdown["symbols"] = [
        {"name": f"f{n:04}", "file": "a.c", "kind": "function", "baseline": n, "policy": 5000}
        for n in range(10_000)
    ]
    write_report(results, tmp_path)
    page = visit(tmp_path)
    assert shown(page)[:2] == ["f9999", "f9998"] and len(shown(page)) == 50
    page.click("[data-sort=change]")
    assert column(page, 4)[:2] == [5000, 4999]
    page.click("#more")
    assert len(shown(page)) == 150
    page.fill("#search", "f500")
    page.check("#changed")
    assert "9 of 10,000 rows\t45,045\t45,000\t-45" in page.inner_text("#total")
