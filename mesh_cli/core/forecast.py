"""When a day's ceiling runs out, if spending goes on as it has in the past hour."""

from collections.abc import Iterable

from mesh_cli.core.instants import HOUR, MINUTE


def runs_out_at(left_micro: int, spending: Iterable[tuple[int, int]], now: int) -> int | None:
    """`spending` is pairs of instant and amount. None means that there is no rate to go by."""
    recent = [(at, amount) for at, amount in spending if now - HOUR <= at <= now]
    spent = sum(amount for _, amount in recent)
    if spent <= 0:
        return None
    # A burst in the last few seconds says little about the rate, so it is spread over five minutes.
    elapsed = max(now - min(at for at, _ in recent), 5 * MINUTE)
    return now + left_micro * elapsed // spent
