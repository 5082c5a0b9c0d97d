"""The kinds of compiler decision that a policy can steer, one package each."""
