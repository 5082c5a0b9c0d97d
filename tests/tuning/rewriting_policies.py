"""Networks for rewrites with fixed answers, and the labels that teach real ones."""

import dataclasses

import numpy as np
from tuned_programs import SourceUnit, code_of, with_rules

from compiler_opt.compiler.request import SearchTask
from compiler_opt.policy.network import Network
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.engine import EngineJob, run_engine
from compiler_opt.search.function_network import rewrites_spec

PIN_PARTS = ["take_pin", "pass_pin"]


def making(names, *rules, pays=True):
    """Returns a policy whose network expects every site of these rewrites to pay, or none."""
    spec = rewrites_spec(["members"], names)
    bias = np.float32([0, *[3, -3] * len(names)]) * (1 if pays else -1)
    network = Network(spec, Scaling.identity(1), ((np.zeros((1, len(bias)), np.float32), bias),))
    return dataclasses.replace(with_rules(*rules), rewrites=network)


def sizes(content):
    return {name: len(code) for name, code in code_of(content).items()}


def labels(toolchain, source, *flags, policy=None):
    runner, task = CompilationRunner.create(toolchain), SearchTask(labels_rewrites=True)
    job = EngineJob(runner, SourceUnit(source, *flags), runner.request(policy), 200, task)
    return run_engine(job).measurements
