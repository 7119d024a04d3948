"""Timings beside peers. Run `make bench`, or `make bench CASES="peers scale"`."""
