"""Run Thallo's jobs inside your own application, which a node sends them to as signed requests.

from thallo.app import Context, Receiver

receiver = Receiver(secret=os.environ["THALLO_APP_SECRET"])

@receiver.task("billing.add")
def add(ctx: Context, pair: dict[str, int]) -> int:
    return pair["a"] + pair["b"]

Serve `receiver.asgi` or `receiver.wsgi`, or the view of `thallo.app.django` or `thallo.app.flask`.
"""

from .._errors import Fatal, Retry, Snooze, Throttle
from ._context import Context
from ._receiver import Receiver
from ._report import Report

__all__ = ["Context", "Fatal", "Receiver", "Report", "Retry", "Snooze", "Throttle"]
