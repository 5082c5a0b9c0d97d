"""The policy artefact: what it computes and how it is stored."""
