"""The report and the audit: one JSON object a line, written as it happens."""

import gzip
import json
import os
import re
from datetime import datetime, timezone
from pathlib import Path

from scrapy import Spider

from ..context import Context, Part
from ..exceptions import SettingError

_MEMBER_BYTES = 2**18
_PLACEHOLDER = re.compile(r"%\((\w+)\)(s?)")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


def time_for_a_name() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H-%M-%S")


def _filled_path(setting: str, template: str, spider: Spider | None) -> Path:
    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[0] == "%(time)s":
            return time_for_a_name()
        if not placeholder[2] or not hasattr(spider, placeholder[1]):
            valid = "only %(time)s and spider attributes, such as %(name)s, as placeholders"
            raise SettingError(setting, template, valid)
        return str(getattr(spider, placeholder[1]))

    return Path(os.path.expanduser(_PLACEHOLDER.sub(fill, template)))


class JsonLines(Part):
    """A .gz file gets a whole gzip member at each flush, so a killed crawl leaves it readable."""

    def __init__(self, context: Context, setting: str, template: str, name: str = "") -> None:
        """With a `name`, the setting gives the folder."""
        super().__init__(context)
        self._setting = setting
        self.path = path = _filled_path(setting, template, self._crawler.spider) / name
        self._pending = bytearray()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            first, last = _first_and_last_byte(path)
            self._file = path.open("ab", buffering=0)
        except (OSError, ValueError) as error:
            valid = f"a path that can be written ({error})"
            raise SettingError(setting, template, valid) from None
        # 0.2.0 wrote plain text under any name.
        self._is_compressed = path.suffix.lower() == ".gz" and first != b"{"
        if last not in b"\n" and not self._is_compressed:  # as after a full disk
            self._append(b"\n")

    def write(self, record: dict[str, object]) -> None:
        self._pending += json.dumps(record, ensure_ascii=False).encode() + b"\n"
        if not self._is_compressed or len(self._pending) >= _MEMBER_BYTES:
            self.flush()

    def flush(self) -> None:
        data, self._pending = bytes(self._pending), bytearray()
        if data and not self._file.closed:
            self._append(gzip.compress(data, compresslevel=6) if self._is_compressed else data)

    def close(self) -> None:
        self.flush()
        self._file.close()

    def _append(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.fail(error)

    def fail(self, error: OSError) -> None:
        if not self._file.closed:
            message = "%s: cannot write to %s (%s). It ends here; the rules are still enforced."
            self._log.error(message, self._setting, self.path, error)
            self._file.close()


def _first_and_last_byte(path: Path) -> tuple[bytes, bytes]:
    if not path.is_file() or not path.stat().st_size:
        return b"", b""
    with path.open("rb") as file:
        first = file.read(1)
        file.seek(-1, os.SEEK_END)
        return first, file.read()
