"""The input of `scrapy robots check`, read beside the downloads."""

from collections.abc import Iterable
from queue import Queue
from threading import Thread

from .lines import Batch


class Reader:
    """Reads batches in a thread, so that a silent pipe holds up neither downloads nor Ctrl-C."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._queue: Queue[Batch | None] = Queue(maxsize=2)  # None ends it
        self.has_ended = False
        self.error: Exception | None = None  # why it has ended early
        Thread(target=self._read, args=[batches], daemon=True).start()

    def take(self) -> Batch:
        """The next batch, or an empty one if none has come."""
        if self._queue.empty():
            return []
        batch = self._queue.get()
        self.has_ended = batch is None
        return batch or []

    def _read(self, batches: Iterable[Batch]) -> None:
        try:
            for batch in batches:
                self._queue.put(batch)
        except Exception as error:
            self.error = error
        self._queue.put(None)
