from contextlib import closing

from bringup.devices.claims import ResourceClaim
from bringup.devices.waiter import Waiter


def test_a_waiting_job_is_told_no_job_of_another_run(tmp_path, monkeypatch):
    def blockers_of(holder):
        with closing(Waiter(holder)) as waiter:
            assert not waiter.take(ResourceClaim(whole=True))
            return waiter.blockers().partition(" (pid")[0]

    monkeypatch.setenv("BRINGUP_LOCKS", str(tmp_path / "locks"))
    with closing(Waiter("run 7, secret[chip]")) as first, closing(first.take(ResourceClaim(whole=True))):
        assert blockers_of("run 7, other") == "run 7, secret[chip]"
        assert blockers_of("run 8, build") == blockers_of("a reset for run 8, build") == "run 7"
