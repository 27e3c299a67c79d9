"""Writes the report, the summary and the audit, as files with one JSON object a line."""

import gzip
import json
import os
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

from scrapy import Spider

from ..context import Context
from ..exceptions import SettingError

_MEMBER_BYTES = 2**18
_PLACEHOLDER = re.compile(r"%\((\w+)\)(s?)")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


def time_for_a_name() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H-%M-%S")


def _filled_path(setting: str, template: str, spider: Spider | None) -> Path:
    """The path with its placeholders filled in, as a feed's are."""

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[0] == "%(time)s":
            return time_for_a_name()
        name, conversion = placeholder.groups()
        if not conversion or not hasattr(spider, name):
            valid = "only %(time)s and spider attributes, such as %(name)s, as placeholders"
            raise SettingError(setting, template, valid)
        return str(getattr(spider, name))

    return Path(os.path.expanduser(_PLACEHOLDER.sub(fill, template)))


class JsonLines:
    """Appends records to the file that a setting names.

    After a failed write the file gets no more records, and the crawl goes on.
    A .gz file gets a whole gzip member at each flush, so a killed crawl leaves it readable.
    """

    def __init__(self, context: Context, setting: str, template: str, name: str = "") -> None:
        """Open the file. With a `name`, the setting gives its folder."""
        self._log = context.log
        self._setting = setting
        self.path = _filled_path(setting, template, context.crawler.spider) / name
        self._pending = bytearray()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Release 0.2.0 never compressed, so an existing .gz file may hold plain text.
            holds_plain_text = _byte_at(self.path, 0) == b"{"
            ends_in_mid_line = _byte_at(self.path, -1) not in (b"", b"\n")  # as after a full disk
            self._file = self.path.open("ab", buffering=0)
        except (OSError, ValueError) as error:
            valid = f"a path that can be written ({error})"
            raise SettingError(setting, template, valid) from None
        self._is_compressed = self.path.suffix.lower() == ".gz" and not holds_plain_text
        if ends_in_mid_line and not self._is_compressed:
            self._append(b"\n")

    def write(self, record: Mapping[str, object]) -> None:
        self._pending += json.dumps(record, ensure_ascii=False).encode() + b"\n"
        if not self._is_compressed or len(self._pending) >= _MEMBER_BYTES:
            self.flush()

    def flush(self) -> None:
        data = bytes(self._pending)
        self._pending.clear()
        if data and not self._file.closed:
            self._append(gzip.compress(data, compresslevel=6) if self._is_compressed else data)

    def close(self) -> None:
        self.flush()
        self._file.close()

    def _append(self, data: bytes) -> None:
        try:
            while data:
                written = self._file.write(data)
                data = data[written:]
        except OSError as error:
            self.fail(error)

    def fail(self, error: OSError) -> None:
        """Stop writing to the file, and log the error unless an earlier one has stopped it."""
        if not self._file.closed:
            message = "%s: cannot write to %s (%s). It ends here; the rules are still enforced."
            self._log.error(message, self._setting, self.path, error)
            self._file.close()


def _byte_at(path: Path, offset: int) -> bytes:
    """One byte of the file, if it has any. A negative offset counts from its end."""
    if not path.is_file() or not path.stat().st_size:
        return b""
    with path.open("rb") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        return file.read(1)
