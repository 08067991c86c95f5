"""Puts questions to an endpoint, a few at a time, and stores each answer as it comes."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from geocog_training.labels.asking import Question, ask
from geocog_training.labels.endpoint import Endpoint
from geocog_training.labels.errors import AnswerError, EndpointError, RequestError
from geocog_training.labels.records import Key, Label, Maker, Miss
from geocog_training.labels.store import Store
from geocog_training.labels.tally import Tally

MOST_FAILURES_IN_A_ROW = 10


class Annotator:
    """A context. Leaving it, even by an error or Ctrl-C, keeps the answers that are under way."""

    def __init__(self, endpoint: Endpoint, store: Store, tally: Tally) -> None:
        self.maker = Maker(method="model", name=endpoint.model)
        self._endpoint, self._store, self._tally = endpoint, store, tally
        self._pool = ThreadPoolExecutor(endpoint.limits.concurrency)
        self._waiting: dict[Future[str | None], Key] = {}
        self._failures_in_a_row = 0

    def __enter__(self) -> "Annotator":
        return self

    def __exit__(self, fault: object, *_: object) -> None:
        try:
            while self._waiting and not fault:
                self._collect()
        finally:
            self._endpoint.stop()
            self._pool.shutdown()
            self._endpoint.close()

    def submit(self, key: Key, question: Question) -> None:
        while len(self._waiting) >= self._endpoint.limits.concurrency:
            self._collect()
        self._waiting[self._pool.submit(self._answer, key, question)] = key

    def _answer(self, key: Key, question: Question) -> str | None:
        """Why there is no label, if there is none."""
        try:
            self._store.labels.append(Label(key=key, content=ask(self._endpoint, question)))
        except AnswerError as error:
            self._store.misses.append(Miss(key=key, cause=str(error)))
            return str(error)
        except RequestError as error:
            return str(error)
        return None

    def _collect(self) -> None:
        for done in wait(self._waiting, return_when=FIRST_COMPLETED).done:
            key, cause = self._waiting.pop(done), done.result()
            if cause is None:
                self._tally.written[key.kind, self.maker] += 1
                self._failures_in_a_row = 0
                continue
            self._tally.failures.append(cause)
            self._failures_in_a_row += 1
            if self._failures_in_a_row == MOST_FAILURES_IN_A_ROW:
                raise EndpointError(
                    f"stopped after {MOST_FAILURES_IN_A_ROW} failures in a row; the last: {cause}; "
                    "check the server, or try another --model"
                )
