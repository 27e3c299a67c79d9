"""The report and the audit: one JSON object a line, written as it happens."""

import json
import logging
import os
import re
from datetime import datetime, timezone
from pathlib import Path

from scrapy import Spider

from ..base.config import SettingError

logger = logging.getLogger(__name__)

_PLACEHOLDER = re.compile(r"%\((\w+)\)(s?)")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


def time_for_a_name() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H-%M-%S")


def filled_path(setting: str, template: str, spider: Spider | None) -> Path:
    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[0] == "%(time)s":
            return time_for_a_name()
        if not placeholder[2] or not hasattr(spider, placeholder[1]):
            valid = "only %(time)s and spider attributes, such as %(name)s, as placeholders"
            raise SettingError(setting, template, valid)
        return str(getattr(spider, placeholder[1]))

    return Path(os.path.expanduser(_PLACEHOLDER.sub(fill, template)))


class JsonLines:
    def __init__(self, setting: str, value: str, path: Path, spider: Spider | None) -> None:
        self._setting = setting
        self._path = path
        self._spider = spider
        try:
            is_cut = _ends_in_mid_line(self._path)
            self._file = self._path.open("ab", buffering=0)
        except (OSError, ValueError) as error:
            valid = f"a file that can be written, in a folder that exists ({error})"
            raise SettingError(setting, value, valid) from None
        if is_cut:
            self._append(b"\n")

    def write(self, record: dict[str, object]) -> None:
        if not self._file.closed:
            self._append(json.dumps(record, ensure_ascii=False).encode() + b"\n")

    def close(self) -> None:
        self._file.close()

    def _append(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.fail(error)

    def fail(self, error: OSError) -> None:
        if not self._file.closed:
            logger.error(
                "%s: cannot write to %s (%s). It ends here; the rules are still enforced.",
                self._setting,
                self._path,
                error,
                extra={"spider": self._spider},
            )
            self.close()


def _ends_in_mid_line(path: Path) -> bool:
    """As after a full disk. The next record must not be glued to that line."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"
