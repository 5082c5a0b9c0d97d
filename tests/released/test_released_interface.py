"""Programs, scripts and gin files that were written for the first release still work."""

import json
import logging
import subprocess
import sys

import pytest
import released_interface
from released_runs import DATA, read

from compiler_opt.cli import configuration, upstream_gin
from compiler_opt.workflows.settings import resolved

SIGNATURES = read(DATA / "signatures.json")
GIN = read(DATA / "gin.json")


def takes_every_call(then, now):
    """Whether `now` is the list of parameters `then`, but for new defaults and optional ones."""

    def positional(listed):
        ends = [i for i, parameter in enumerate(listed) if parameter.startswith("*")]
        return [parameter.rstrip("=") for parameter in listed[: min(ends, default=None)]]

    return (
        positional(now)[: len(positional(then))] == positional(then)
        and all(p in now or f"{p}=" in now or p.startswith("*") for p in then)
        and all(p in then or p.endswith("=") or p.startswith("*") for p in now)
        and any(p.startswith("**") for p in now) >= any(p.startswith("**") for p in then)
    )


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        ("a b= * c=", True),
        ("a= b= d= * c= e=", True),
        ("a b= c=", True),
        ("a b * c=", False),
        ("a d= b= * c=", False),
        ("a * b= c=", False),
        ("a b= * c= d", False),
        ("a b=", False),
    ],
)
def test_only_optional_parameters_may_be_added(now, fits):
    assert takes_every_call(["a", "b=", "*", "c="], now.split()) == fits


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_public_name_takes_what_it_took(name):
    assert takes_every_call(SIGNATURES[name].split(), released_interface.parameters(name))


def test_every_command_has_the_flags_and_choices_that_it_had():
    now = json.loads(subprocess.check_output([sys.executable, released_interface.__file__]))
    lost = [
        f"{command} {flag}"
        for command, flags in read(DATA / "flags.json").items()
        for flag in flags.split()
        if flag not in now.get(command, ())
    ]
    assert lost == []


@pytest.mark.parametrize("recipe", GIN["recipes"])
def test_every_gin_binding_still_takes_effect(recipe, caplog, monkeypatch):
    from compiler_opt.train.cloning import CloningConfig
    from compiler_opt.workflows.registry import CONFIGS

    monkeypatch.setattr(logging.getLogger("compiler_opt"), "propagate", True)
    classes, released = {**CONFIGS, "Cloning": CloningConfig}, GIN["recipes"][recipe]
    assert configuration.load(classes, released["roots"], [recipe], [])
    configs = configuration.load(classes, released["roots"], [], released["bindings"])
    assert "No effect" not in caplog.text
    # A run is resumed only if its settings still go by the names that it stored.
    assert set(released["bindings"]) <= {
        released_interface.binding(*setting)
        for config in configs
        for setting in resolved(config, classes).items()
    }


def test_every_binding_of_ml_compiler_opt_is_still_known():
    assert set(GIN["upstream"]) <= set(upstream_gin.KNOWN)
