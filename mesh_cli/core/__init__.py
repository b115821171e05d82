"""The rules, with no I/O and no clock: `now` is always an argument."""
