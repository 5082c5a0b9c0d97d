"""The programs of shipped.py: how each is fetched, built, tested and timed."""
