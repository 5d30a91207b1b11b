"""A form that arrives twice, from a double tap or an impatient reload, is acted on once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock

from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.utils import timezone

_REPEAT_SECONDS = 10


@dataclass
class _LastForm:
    lock: Lock = field(default_factory=Lock)
    sent: int = 0
    time: float = 0
    led_to: str = ""


_last_forms = lru_cache(1000)(lambda session: _LastForm())
_finding = Lock()


def once(request: HttpRequest, act: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    """`act`, unless this session has just sent the very same form: then go where that one led.

    Every page that is drawn has its own CSRF token, so doing a thing again on purpose is no repeat.
    """
    if "csrfmiddlewaretoken" not in request.POST or request.FILES:
        return act()
    sent = hash((request.path, request.POST.urlencode()))
    with _finding:
        last = _last_forms(request.session.session_key)
    with last.lock:
        if last.sent == sent and timezone.now().timestamp() - last.time < _REPEAT_SECONDS:
            return HttpResponseRedirect(last.led_to)
        response = act()
        if isinstance(response, HttpResponseRedirect):
            last.sent, last.time, last.led_to = sent, timezone.now().timestamp(), response.url
        return response
