"""The alerts about a real agent that is killed. test_borrowing.py has those about a sick card."""

import pytest
from alert_receiver import receiver  # noqa: F401
from project import eventually


def test_a_killed_agent_is_reported_lost_and_back(fleet, receiver, stress):  # noqa: F811
    if not stress:
        pytest.skip("it takes --stress")
    fleet.configure(receiver.config("/chat"), timing="silence_seconds = 3\ngrace_seconds = 2\n")
    fleet.start()
    agent = fleet.agent("a")
    agent.kill()
    eventually(lambda: "a is lost" in receiver.titles("/chat"))
    agent.start()
    eventually(lambda: "a is back" in receiver.titles("/chat"))
