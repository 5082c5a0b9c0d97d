import pytest
from inlining_programs import constant_policy

from compiler_opt.export.plugin import export_plugin
from compiler_opt.problems.inlining.runner import CompilationRunner


@pytest.fixture(scope="session")
def cli(cli):
    """These corpora are tiny, so a second worker would only cost its start-up."""

    def run(command, *words, **options):
        workers = [] if command == "doctor" else ["--num_workers=1"]
        return cli(command, *workers, *words, **options)

    return run


@pytest.fixture(scope="session")
def runner(llvm22):
    return CompilationRunner.create(llvm22)


@pytest.fixture(scope="session")
def always(runner):
    """A policy on the plugin's features that inlines every call."""
    return constant_policy(runner.spec, inline=True)


@pytest.fixture(scope="session")
def always_plugin(always, llvm22, tmp_path_factory):
    return export_plugin(always, llvm22, tmp_path_factory.mktemp("plugin"))
