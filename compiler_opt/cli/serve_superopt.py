"""Answers an outside search's ScheduleService.GetStokeMsg calls with a trained policy's actions.

Runs until it is interrupted.
"""

from __future__ import annotations

import contextlib
import threading

import numpy as np
from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.policy.store import PRETRAINED, load_policy
from compiler_opt.problems.superopt.service import DEFAULT_ADDRESS, ScheduleServer
from compiler_opt.problems.superopt.steering import PROBLEM, PolicySteering

flags.DEFINE_string("policy_path", PRETRAINED, "What train_locally wrote, or 'pretrained'.")
flags.DEFINE_string("address", DEFAULT_ADDRESS, "Where to listen. Port 0 is any free one.")
common_flags.define_seed()

FLAGS = flags.FLAGS


def run(arguments: list[str]) -> None:
    steering = PolicySteering(load_policy(FLAGS.policy_path, PROBLEM))
    rng = np.random.default_rng(FLAGS.seed)
    server = ScheduleServer(lambda code, cost: steering.pick_for_text(code, rng), FLAGS.address)
    with contextlib.closing(server), contextlib.suppress(KeyboardInterrupt):
        print(f"Serving ScheduleService on {server.address}", flush=True)
        # With no timeout, a signal that lands on one of gRPC's threads would go unnoticed.
        while not threading.Event().wait(0.5):
            pass
