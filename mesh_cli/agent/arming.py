"""Changes to the allowance. Each reads and replaces it in one transaction, so that none is lost."""

from mesh_cli.core.allowance import OnExhausted, Rules
from mesh_cli.core.documents import Document, optional_name, parse_file, wrong
from mesh_cli.core.errors import Malformed, MeshError
from mesh_cli.core.keys import Signer
from mesh_cli.core.limits import SCOPES, Limit, Scope
from mesh_cli.core.money import Money
from mesh_cli.core.policy import Policy, trusted_allowance
from mesh_cli.ledger.store import Ledger


def arm(ledger: Ledger, document: Document | bytes) -> Policy:
    try:
        parsed = parse_file(document) if isinstance(document, bytes) else document
        allowance = trusted_allowance(parsed, ledger.identity)
    except MeshError as error:
        with ledger.transaction(write=True) as transaction:
            transaction.policy = transaction.policy.failed_closed("the last document given", error)
        error.hint += "; the allowance has failed closed, and nothing is admitted until a valid one is armed"
        raise
    with ledger.transaction(write=True) as transaction:
        transaction.policy = transaction.policy.armed_with(allowance)
    return transaction.policy


def edit(
    ledger: Ledger, owner: Signer, limit: Limit | None, rate: Money | None, on_exhausted: OnExhausted | None
) -> Policy:
    with ledger.transaction(write=True) as transaction:
        policy = transaction.policy
        rate = rate or policy.rate
        if rate is None:
            raise Malformed(
                "the first allowance needs to say what tokens cost", "add a rate: --per-1k-tokens '$0.0015'"
            )
        limits = policy.limits
        if limit is not None:
            limits = tuple(dict.fromkeys([*(limit if old.slot == limit.slot else old for old in limits), limit]))
        if not limits:
            raise Malformed("there is no ceiling yet", "give an amount: mesh allowance set '$10'")
        kept = policy.current.rules.on_exhausted if policy.current else "refuse"
        rules = Rules(rate, limits, on_exhausted or kept)
        transaction.policy = policy.rewritten(rules, ledger.identity.agent, owner, transaction.now)
    return transaction.policy


def clear(ledger: Ledger) -> Policy:
    with ledger.transaction(write=True) as transaction:
        transaction.policy = transaction.policy.without_allowance()
    return transaction.policy


def remove(ledger: Ledger, owner: Signer, scope: Scope, only: str | None, currency: str | None) -> Policy:
    with ledger.transaction(write=True) as transaction:
        policy = transaction.policy
        unwanted = Limit(scope, 0, currency or policy.currency, only)
        limits = tuple(limit for limit in policy.limits if limit.slot != unwanted.slot)
        if policy.current is None or limits == policy.limits:
            raise Malformed(
                f"there is no {unwanted.title} in {unwanted.currency}", "`mesh allowance status` lists them"
            )
        rules = policy.current.rules._replace(limits=limits)
        transaction.policy = (
            policy.rewritten(rules, ledger.identity.agent, owner, transaction.now)
            if limits
            else policy.without_allowance()
        )
    return transaction.policy


def place(scope: Scope | None, task: str | None, context: str | None) -> tuple[Scope, str | None]:
    """A ceiling's scope, and the one task or context that it is narrowed to. Either of those implies its scope."""
    if scope is not None and scope not in SCOPES:
        raise wrong("scope", "task, context or day", scope)
    if task is not None and context is not None:
        raise Malformed("a ceiling cannot be narrowed to both a task and a context", "set one ceiling for each")
    only = optional_name(task, "the task") or optional_name(context, "the context")
    if only is None:
        return scope or "day", None
    implied: Scope = "context" if task is None else "task"
    if scope not in (None, implied):
        raise Malformed(f"a {scope} ceiling cannot be narrowed to a {implied}", f"use the scope {implied}")
    return implied, only
