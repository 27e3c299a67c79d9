"""ROBOTS_AUDIT: why each page was kept, beside the files that said so."""

import hashlib
import time
from contextlib import suppress

from ..base.events import Kept, RulesLoaded, TdmRepLoaded
from ..context import Context, Part
from ..rules.text import excerpt, printable
from .jsonl import JsonLines, time_for_a_name, timestamp

FORMAT = 1


class Audit(Part):
    """Each run has a file of its own, so that workers need no locks, on any file system."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert self._config.audit
        name = f"kept-{time_for_a_name()}-{context.run}.jsonl"
        self._file = JsonLines(context, "ROBOTS_AUDIT", self._config.audit, name)
        self._folder = self._file.path.parent
        self.close = self._file.close
        self._events.on(RulesLoaded, lambda event: self._save(event.body, "txt"))
        self._events.on(TdmRepLoaded, lambda event: self._save(event.body, "json"))
        self._events.on(Kept, self._write)

    def _save(self, body: bytes, suffix: str) -> None:
        path = self._folder / f"{hashlib.sha256(body).hexdigest()}.{suffix}"
        unfinished = self._folder / f".{self._context.run}.part"
        try:
            if not path.exists():
                unfinished.write_bytes(body)
                unfinished.replace(path)
        except OSError as error:
            self._file.fail(error)  # later records would point to a file that is not there
            with suppress(OSError):
                unfinished.unlink()

    def _write(self, kept: Kept) -> None:
        verdict, file = kept.verdict, kept.file
        self._file.write(
            {
                "version": FORMAT,
                "time": timestamp(time.time()),
                "url": printable(kept.url),
                "agent": self._config.agents[0],
                "also_obey": self._config.also_obey,
                "purposes": self._config.purposes,
                "group": verdict and verdict.group,
                "rule": excerpt(verdict.rule) if verdict and verdict.rule else None,
                "line": verdict and verdict.line,
                "exemptions": kept.exemptions,
                "robots_status": file and file.status,
                "robots_unreadable": kept.unreadable,
                "robots_sha256": file and file.sha256,
                "robots_fetched_at": file and timestamp(file.fetched_at),
                "dry_run": self._config.dry_run,
                "spider": getattr(self._crawler.spider, "name", None),
                "run": self._context.run,
                "body_sha256": kept.body_sha256,
                "tdmrep_sha256": kept.tdmrep_sha256,
                "tdmrep_unreadable": kept.tdmrep_unreadable,
            }
        )
