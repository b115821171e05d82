from mesh_cli.agent.reports import Status
from mesh_cli.commands.console import print_json
from mesh_cli.commands.options import AsJson, new_app, open_agent
from mesh_cli.commands.view import Span, Styled, View
from mesh_cli.core.money import show_money
from mesh_cli.core.policy import ARM_HINT
from mesh_cli.core.text import counted, printable, shortened

app = new_app()
_MOST_HELD_SHOWN = 3


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show who this is, what is armed, and what waits."""
    agent = open_agent()
    found = agent.status()
    home = printable(str(agent.home.path))
    if as_json:
        print_json(
            {
                "agent": agent.public_key,
                "owner": agent.owner,
                "home": home,
                "allowance": found.policy.state,
                "currency": found.today.currency,
                "today_micro": found.today.amount_micro,
                "reserved_micro": found.reserved.amount_micro,
                "waiting": found.waiting,
                "held": found.held,
            }
        )
        return
    facts: list[tuple[str, Span]] = [
        ("agent", agent.public_key + ("" if agent.home.agent_key.exists() else " (cannot sign)")),
        ("owner", agent.owner + ("" if agent.home.owner_key.exists() else " (key elsewhere)")),
        ("home", home),
        ("allowance", _allowance(found)),
        ("today", f"{found.today} spent, {found.reserved} reserved"),
        ("inbox", f"{counted(found.waiting, 'request')} waiting" if found.waiting else "empty"),
    ]
    if found.held:
        ids = ", ".join(map(shortened, found.held[:_MOST_HELD_SHOWN])) + ", …" * (len(found.held) > _MOST_HELD_SHOWN)
        facts.append(("held", Styled(f"{counted(len(found.held), 'request')} for the owner: {ids}", "yellow")))
    View().facts(facts)


def _allowance(found: Status) -> Span:
    if found.policy.fault:
        return Styled(f"FAILED CLOSED: {' '.join(found.policy.fault.split())}", "red")
    if not found.ceilings:
        return Styled(f"none; {ARM_HINT}", "yellow")
    left = [
        f"{show_money(standing.remaining_micro, standing.limit.currency)} left under the {standing.limit.title}"
        for standing in found.ceilings
        if standing.binding
    ]
    return ", ".join(["armed", *left])
