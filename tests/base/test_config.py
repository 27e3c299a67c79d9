import pytest
from scrapy.settings import Settings

from scrapy_robots_ru.base.config import Config, why_disabled, without_secrets
from scrapy_robots_ru.exceptions import SettingError


def config(**settings):
    return Config(Settings(settings))


@pytest.mark.parametrize(
    ("settings", "agents"),
    [
        ({"ROBOTS_AGENT": "YandexBot, Yandex,", "USER_AGENT": "a"}, ("YandexBot", "Yandex")),
        ({"ROBOTS_AGENT": ["Mail.RU_Bot", " MJ12bot"]}, ("Mail.RU_Bot", "MJ12bot")),
        ({"ROBOTSTXT_USER_AGENT": "Webalta Crawler/2.0", "USER_AGENT": "a"}, ("Webalta",)),
        ({"USER_AGENT": "Mozilla/5.0 (compatible; Webalta/2.0)"}, ("Webalta",)),
        (
            {"USER_AGENT": "Mozilla/5.0 (compatible; Linux x86_64; Mail.RU_Bot/2.0)"},
            ("Mail.RU_Bot",),
        ),
        ({"USER_AGENT": "Mozilla/5.0 (KHTML, like Gecko; compatible; Bot/1)"}, ("Bot",)),
        ({}, ("Scrapy",)),
    ],
)
def test_agent(settings, agents):
    assert config(**settings).agents == agents


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("ROBOTS_AGENT", value) for value in ("", "*", "Вебальта", "Webаlta", [], 5, [5])),
        *(("ROBOTS_CACHE_SIZE", value) for value in (0, -1, 1.5, "many", True, "inf")),
        *(("ROBOTS_UNREACHABLE_WAIT", value) for value in (-1, "nan", "inf", "2m")),
        ("USER_AGENT", "(nameless)"),
        ("ROBOTS_CACHE_TTL", 0),
        ("ROBOTS_DRY_RUN", "maybe"),
        ("ROBOTS_NOFOLLOW_SCOPE", "some"),
        ("ROBOTS_REPORT", True),
        ("ROBOTS_CLEAN_PARAM_KEEP", "a&b"),
        ("ROBOTS_CLEAN_PARAM_KEEP", 5),
        ("ROBOTS_REDIS_URL", "127.0.0.1:6379"),
        ("ROBOTS_REDIS_PREFIX", ""),
        *(("ROBOTS_PURPOSE", value) for value in ("training", True, ["search", 5], "[search")),
        *(("ROBOTS_ALSO_OBEY", value) for value in ("*", ["GPTBot", "Бот"], 5)),
        ("ROBOTS_UNREADABLE", "close"),
        ("ROBOTS_BROWSER_SCOPE", "pages"),
        ("ROBOTS_BACKOFF", "often"),
        ("ROBOTS_AUDIT", True),
    ],
)
def test_bad_setting_names_itself_its_value_and_what_is_valid(name, value):
    with pytest.raises(SettingError) as error:
        config(**{name: value})
    assert str(error.value).startswith(f"{name} = {value!r} is not valid: expected ")


def test_values_from_the_command_line():
    read = config(ROBOTS_MAX_HELD="10", ROBOTS_DRY_RUN="True", ROBOTS_CLEAN_PARAM_KEEP="a, b")
    assert (read.max_held, read.dry_run, read.clean_param_keep) == (10, True, {"a", "b"})
    assert why_disabled(Settings({"ROBOTS_ENABLED": "false"})) == "ROBOTS_ENABLED"


@pytest.mark.parametrize(
    "url",
    [
        "redis://u:secret@h:1/0",
        "redis://:a@secret@h",
        "redis://:secret?secret@h",
        "unix:///s?password=secret@secret",
        ":secret@h",
    ],
)
def test_no_redis_password_is_shown(url):
    assert "secret" not in without_secrets(url)
