"""The review page's server. It listens on loopback, under a path that only its user knows."""

import contextlib
import functools
import json
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from typing import Any

from geocog.logs.drive import Drive
from geocog.models.geocot.text import CATEGORIES
from geocog.scene.errors import Failure, GeocogError, ImageError
from geocog.scene.observation import FRONT, Observation
from geocog.scene.schema import validated
from geocog_training.labels.cameras import jpeg
from geocog_training.labels.errors import LabelError
from geocog_training.labels.moment import front_observations
from geocog_training.labels.records import ACTIONS, KINDS, Review
from geocog_training.labels.store import Entry, Labels, Store

_FILES = {
    "": ("review.html", "text/html"),
    "review.js": ("review.js", "text/javascript"),
    "review.css": ("review.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_JSON = "application/json"
_MOST_BYTES = 1 << 18


class Desk:
    """The labelled frames of the drives `names`, by number. For one thread at a time."""

    def __init__(
        self, store: Store, names: Collection[str], open_drive: Callable[[str], Drive]
    ) -> None:
        self._store, self._drive = store, functools.lru_cache(2)(open_drive)
        labels = Labels.open(store.folder)
        frames: dict[tuple[str, int], dict[str, Entry]] = defaultdict(dict)
        for (drive, stamp_ns, kind), entry in labels.entries.items():
            if drive in names:
                frames[drive, stamp_ns][kind] = entry
        if not frames:
            raise LabelError(
                f"{store.folder} has no labels of this drive; give the one that was labelled, "
                f"which has {', '.join(labels.drives[:5])}"
            )
        self._frames = sorted(frames.items(), key=lambda item: item[0])

    def overview(self) -> Any:
        done = [all(e.review for e in entries.values()) for _, entries in self._frames]
        return {"done": done, "categories": CATEGORIES, "actions": ACTIONS}

    def _observation(self, index: int) -> Observation:
        (name, stamp_ns), _ = self._frames[index]
        found = next(front_observations(self._drive(name), (stamp_ns, stamp_ns + 1)), None)
        if found is None or isinstance(found, Failure):
            raise ImageError(found.message if found else f"{name} has no image at {stamp_ns} ns")
        return found

    def frame(self, index: int) -> Any:
        (name, stamp_ns), entries = self._frames[index]
        try:
            seen = self._observation(index)
            status = f"{seen.ego.forward_mps:.1f} m/s, command {seen.command}"
        except GeocogError as error:
            status = str(error)
        labels = [
            {
                "maker": str(entry.label.key.made_by),
                "verdict": entry.verdict,
                "content": entry.content.model_dump(),
            }
            for entry in (entries[kind] for kind in KINDS if kind in entries)
        ]
        return {"title": f"{name} at {stamp_ns / 1e9:.3f} s: {status}", "labels": labels}

    def image(self, index: int) -> bytes:
        return jpeg(self._observation(index).cameras[FRONT])

    def judge(self, index: int, kind: str, verdict: dict[str, Any]) -> Any:
        """Accepting a label that was corrected keeps the correction."""
        entry = (entries := self._frames[index][1])[kind]
        if verdict == {"verdict": "accepted"} and entry.verdict == "corrected":
            return {"verdict": entry.verdict}
        review = validated(Review, verdict | {"key": entry.label.key}, "not saved", LabelError)
        self._store.reviews.append(review)
        entries[kind] = Entry(entry.label, review)
        return {"verdict": review.verdict}


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, desk: Desk, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise LabelError(
                f"cannot listen on port {port}: {error}; give another --port"
            ) from None
        self.desk, self.lock, self.secret = desk, threading.Lock(), secrets.token_urlsafe(16)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """A request's path holds the secret."""

    def _is_own_page(self, secret: str) -> bool:
        # The name stops DNS rebinding. Any port will do, so that an SSH tunnel works.
        host = self.headers.get("Host", "")
        return (
            host.partition(":")[0] in ("127.0.0.1", "localhost")
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and secrets.compare_digest(secret.encode(), self.server.secret.encode())
        )

    def _body(self) -> Any:
        size = int(self.headers.get("Content-Length", 0))
        if self.headers.get_content_type() != _JSON or not 0 < size <= _MOST_BYTES:
            raise LabelError(f"a review is JSON of at most {_MOST_BYTES} bytes")
        if not isinstance(body := json.loads(self.rfile.read(size)), dict):
            raise LabelError("a review is a JSON object")
        return body

    def _route(self, words: list[str]) -> tuple[str, Any]:
        desk, body = self.server.desk, self._body() if self.command == "POST" else None
        with self.server.lock:
            match self.command, words:
                case "GET", [name] if name in _FILES:
                    file, kind = _FILES[name]
                    return kind, (resources.files(__package__) / "page" / file).read_bytes()
                case "GET", ["frames"]:
                    return _JSON, desk.overview()
                case "GET", ["frames", index]:
                    return _JSON, desk.frame(int(index))
                case "GET", ["images", index]:
                    return "image/jpeg", desk.image(int(index))
                case "POST", ["frames", index, kind] if body is not None:
                    return _JSON, desk.judge(int(index), kind, body)
        raise LookupError

    def _answer(self) -> tuple[int, str, Any]:
        secret, *words = self.path.removeprefix("/").split("/")
        if not self._is_own_page(secret):
            return 403, _JSON, {"error": "open the address that geocog label printed"}
        try:
            return 200, *self._route(words)
        except LookupError:
            return 404, _JSON, {"error": "there is no such page or label"}
        except (GeocogError, OSError, ValueError) as error:
            return 400, _JSON, {"error": str(error)}

    def do_GET(self) -> None:
        status, kind, answer = self._answer()
        content = json.dumps(answer).encode() if kind == _JSON else answer
        self.send_response(status)
        for name, value in {
            **_HEADERS,
            "Content-Type": kind,
            "Content-Length": len(content),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        # The browser hangs up on an image when its user has moved on.
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content)

    do_POST = do_GET
