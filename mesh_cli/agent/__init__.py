"""Joins the rules to the ledger. `api.Agent` is the Python API, and the commands go through it."""
