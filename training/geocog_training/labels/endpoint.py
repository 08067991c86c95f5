"""A client for OpenAI-compatible chat endpoints that is patient, polite and discreet."""

import contextlib
import email.utils
import json
import math
import os
import random
import threading
import time
from dataclasses import dataclass
from typing import Any

import httpx2

from geocog_training.labels.errors import AnswerError, EndpointError, RequestError

_PASSING = {408, 409, 425, 429}
_REFUSED = {400, 413, 422}
_MOST_BYTES = 1 << 20
_LONGEST_BACKOFF_S, _LONGEST_WAIT_S = 30.0, 600.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ROUTE = "/chat/completions"


@dataclass(frozen=True)
class Limits:
    """`retries` holds for requests that fail and, on its own count, for invalid answers."""

    concurrency: int = 4
    requests_per_minute: float = math.inf
    retries: int = 3
    timeout_s: float = 120.0
    backoff_s: float = 1.0


def _address(url: str) -> httpx2.URL:
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL:
        address = httpx2.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise EndpointError("--endpoint is no URL; give one like http://localhost:8000/v1")
    if address.userinfo:
        raise EndpointError("--endpoint holds a password; put the key in the environment instead")
    return address.copy_with(path=address.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE)


def _retry_after_s(header: str) -> float:
    """From a number of seconds or an HTTP date."""
    with contextlib.suppress(ValueError):
        return float(header) if math.isfinite(float(header)) else 0.0
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0


class Endpoint:
    """Shared by threads. The key goes to this one address, and is blanked in what comes back."""

    def __init__(self, url: str, model: str, key_variable: str, limits: Limits) -> None:
        self.model, self.limits = model, limits
        self._address, self._variable = _address(url), key_variable
        self._name = str(self._address.copy_with(query=None, fragment=None))
        self._key = os.environ.get(key_variable, "").strip()
        if not all("!" <= character <= "~" for character in self._key):
            raise EndpointError(f"{key_variable} holds characters that no key has; set it again")
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=limits.timeout_s,
            follow_redirects=False,
            trust_env=self._address.host not in _LOOPBACK,
        )
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._next_s = 0.0
        self._unsupported: set[str] = set()

    def stop(self) -> None:
        """Sends nothing more. Requests that are under way still get their answers."""
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def blanked(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def _wait_for_turn(self, least_s: float) -> None:
        while not self._stopped.wait(least_s):
            with self._lock:
                if (least_s := self._next_s - time.monotonic()) <= 0:
                    self._next_s = time.monotonic() + 60 / self.limits.requests_per_minute
                    return
        raise RequestError("the run was stopped")

    def _post(self, body: dict[str, Any]) -> tuple[httpx2.Response, str]:
        deadline_s, content = time.monotonic() + self.limits.timeout_s, bytearray()
        with self._client.stream("POST", self._address, json=body) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > _MOST_BYTES or time.monotonic() > deadline_s:
                    raise httpx2.ReadError("the answer does not end")
        return response, content.decode(errors="replace")

    def _complaint(self, response: httpx2.Response, text: str) -> str:
        words = "".join(filter(str.isprintable, " ".join(self.blanked(text).split())))
        return f"{self._name} answered {response.status_code}: {words[:200] or 'nothing'}"

    def _send(self, body: dict[str, Any]) -> tuple[httpx2.Response, str]:
        """The first response that waiting would not change."""
        wait_s, fault = 0.0, RequestError("")
        for attempt in range(self.limits.retries + 1):
            self._wait_for_turn(wait_s)
            longest_s = min(self.limits.backoff_s * 2 ** min(attempt, 16), _LONGEST_BACKOFF_S)
            wait_s = longest_s * random.uniform(0.5, 1)
            try:
                response, text = self._post(body)
            except httpx2.HTTPError as error:
                cause = self.blanked(str(error)) or type(error).__name__
                fault = RequestError(f"no answer from {self._name}: {cause}")
                if isinstance(error, httpx2.ConnectError) and attempt == self.limits.retries:
                    raise EndpointError(f"{fault}; check --endpoint, and that it runs") from None
                continue
            if response.status_code not in _PASSING and not response.is_server_error:
                return response, text
            fault = RequestError(self._complaint(response, text))
            if (
                asked_s := _retry_after_s(response.headers.get("Retry-After", ""))
            ) > _LONGEST_WAIT_S:
                raise EndpointError(f"{fault}; it asks for {asked_s:.0f} s, so run this again then")
            with self._lock:  # The limit is the account's, so every thread waits.
                self._next_s = max(self._next_s, time.monotonic() + asked_s)
        raise fault

    def complete(self, messages: list[Any], options: dict[str, Any]) -> str:
        """The model's text. Those of `options` that the server refuses are left out."""
        dropped = set(self._unsupported)
        while True:
            kept = {name: value for name, value in options.items() if name not in dropped}
            response, text = self._send({"model": self.model, "messages": messages, **kept})
            suspects = {name for name in kept if name in text} or kept.keys() & {"response_format"}
            if response.status_code not in _REFUSED or not suspects:
                break
            dropped |= suspects
        self._check(response, text)
        self._unsupported = self._unsupported | dropped
        try:
            content = json.loads(text)["choices"][0]["message"]["content"] or ""
            parts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
            return self.blanked("".join(parts))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise AnswerError(f"no chat completion: {self._complaint(response, text)}") from None

    def _check(self, response: httpx2.Response, text: str) -> None:
        if response.is_success:
            return
        complaint = self._complaint(response, text)
        if response.status_code in _REFUSED:
            raise RequestError(complaint)
        fix = "check --endpoint, which usually ends in /v1, and --model"
        if response.status_code in (401, 403):
            fix = f"put a valid key in {self._variable}"
        elif response.is_redirect:
            fix = "redirects are not followed, to keep the key safe, so give the final address"
        raise EndpointError(f"{complaint}; {fix}")
