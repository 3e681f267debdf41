"""Serve the route that sends a test alert."""

from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request

from bringup.errors import BringupError, Conflict
from bringup.server.alerts.sender import AlertSender
from bringup.server.http.api.models import ResponseModel
from bringup.server.http.context import Admin, TheServer, audit
from bringup.store.alerts import Alert

router = APIRouter(prefix="/alerts", tags=["server"])

_TEST_ALERT = Alert("info", "This is a test alert from bringup", "The server's alerts arrive here.", "/")


class AlertDelivery(ResponseModel):
    """This says whether one URL of `[notify]` took an alert."""

    receiver: str
    """The number and the service of the URL."""
    error: str | None


@router.post("/test")
def send_test_alert(_: Admin, server: TheServer, request: Request) -> list[AlertDelivery]:
    """Send a test alert to each URL of `[notify]`, once."""
    if not (senders := server.alerts.senders):
        remedy = "list some under 'urls' in the [notify] section of its config.toml, and restart it"
        raise Conflict("the server has no URL to send alerts to", remedy)
    audit(request, "alert.test")
    with ThreadPoolExecutor(len(senders)) as pool:
        return list(pool.map(_send_test_alert, senders))


def _send_test_alert(sender: AlertSender) -> AlertDelivery:
    try:
        sender.send(_TEST_ALERT)
    except BringupError as error:
        return AlertDelivery(receiver=sender.receiver.name, error=str(error))
    return AlertDelivery(receiver=sender.receiver.name, error=None)
