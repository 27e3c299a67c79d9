"""ROBOTS_AUDIT: why each page was kept, beside the files that said so."""

import hashlib
import time
from contextlib import suppress

from scrapy.crawler import Crawler

from ..base.config import Config
from ..base.events import Events, Kept, RulesLoaded, TdmRepLoaded
from ..rules.text import excerpt, printable
from .jsonl import JsonLines, filled_path, time_for_a_name, timestamp

FORMAT = 1
_SETTING = "ROBOTS_AUDIT"


class Audit:
    """Each run has a file of its own, so that workers need no locks, on any file system."""

    def __init__(self, crawler: Crawler, config: Config, events: Events, run: str) -> None:
        assert config.audit
        self._config = config
        self._folder = filled_path(_SETTING, config.audit, crawler.spider)
        self._run = run
        self._spider = getattr(crawler.spider, "name", None)
        path = self._folder / f"kept-{time_for_a_name()}-{self._run}.jsonl"
        self._file = JsonLines(_SETTING, config.audit, path, crawler.spider)
        self.close = self._file.close
        events.on(RulesLoaded, lambda event: self._save(event.body, "txt"))
        events.on(TdmRepLoaded, lambda event: self._save(event.body, "json"))
        events.on(Kept, self._write)

    def _save(self, body: bytes, suffix: str) -> None:
        path = self._folder / f"{hashlib.sha256(body).hexdigest()}.{suffix}"
        unfinished = self._folder / f".{self._run}.part"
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
                "spider": self._spider,
                "run": self._run,
                "body_sha256": kept.body_sha256,
                "tdmrep_sha256": kept.tdmrep_sha256,
                "tdmrep_unreadable": kept.tdmrep_unreadable,
            }
        )
