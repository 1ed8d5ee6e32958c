"""Masks secrets in text that is meant to be passed on.

A secret is known by its format, by the name that it is given, or from having been seen before in
this process. detect-secrets supplies formats and names. Only its patterns are used, so nothing is
ever verified over the network.
"""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
SHORTEST_REMEMBERED = 6  # a shorter one would turn up by chance

_Span = tuple[int, int]

# What detect-secrets lacks. The group is the secret.
_FORMATS = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s:/@'\"]*:([^\s/'\"]+)@",  # its own pattern stops at punctuation
        r"://[\w.%-]+:(?!\d+/)([^\s'\"]+)@[\w.-]+",  # with a slash or an @ in it
        r"\bcurl\b.{0,200}? (?:-u|--user)[ =]?['\"]?[^\s:]+:([^\s'\"]+)",
        r"://hc-ping\.com/([\w-]+)",
        r"://([\w-]{20,})@",
        r"https?://(?:[^\s/'\"]*hook[^\s/'\"]*|[^\s'\"]{1,200}?/(?:web)?hooks?)/([^\s'\"<>)]+)",
        r"(?i)\bauthorization\W{1,8}(?:bearer|basic|token) +([\w.~+/=-]+)",
        r"\bBearer +([\w.~+/=-]{16,})",
        r"(?:[aA]uth ?=? ?|\blogin)\(\s*(?:[^\s,()=]+,\s*)?['\"]([^'\"\n]+)['\"]\s*\)",
        r"\b(hf_[A-Za-z0-9]{30,}|(?:sk-|github_pat_|AIza|ya29\.)(?=[\w-]*[\dA-Z])[\w-]{30,})",
        # A line of a private key, printed alone.
        r"(?m)(?<!\S)(?=\S*[A-Z])(?=\S*[a-z])(?=\S*\d)([A-Za-z0-9+/]{64,71})$",
    )
]
_KEY_BLOCK = re.compile(r"BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-*(.*?)(-+ ?END |\Z)", re.DOTALL)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16}|[\w-]{32}")  # every format of detect-secrets has one
_ENDINGS = "token|key|secret|pass|password|passwd|passphrase|pwd|auth|authorization|cookie"
_ENDINGS += "|credentials?|webhook|webhook[_-]?url|sig|signature"
_NAME = re.compile(rf"(?i)(?<![\w.-])[\w.-]*?({_ENDINGS})(?:_?\d+)?(?![\w.-])")
_QUOTED_VALUE = re.compile(
    r"""['"]?\]? (?::[ ]?[\w\[\] |]{1,30}?(?==))? [ ]*
    (?: [=:!]=? | (?P<comma>,) (?:[^()]{0,200}?\bdefault[ ]?=)? | (?P<space>[ ]) )
    [ ]* (?:(?<=,)\s*|\(\s*)? [bfru]{0,2} \\?(?P<quote>'''|\"\"\"|['"])
    (?P<value>(?:\\.|[^\\\n])*?) \\?(?P=quote)""",
    re.VERBOSE,
)
_BARE_VALUE = re.compile(r"(?P<sign>=|: | = | +)(?P<value>[^\s'\"]{1,2000})")
_VOCABULARY = re.compile(
    r"(^|_)(oov|unk|unknown|pad|padding|[bes]os|cls|sep|mask|start|end|stop|special|next|max|num|per)_"
)
_PLACEHOLDER = re.compile(
    r"<.*>|\[.*\]|(\w+ )?\$?\{.*\}|\$[A-Z_]+|%s|None|True|False|-+[a-z-]*|\W*"
)
_PATH = re.compile(r"(~|\.{0,2})(/[a-z0-9_.-]+)+/?|[\w./~-]+\.(json|txt|pem|ya?ml|key|env)")
_WORDS = re.compile(r"[A-Z]?[a-z]+(?:[A-Z][a-z]+)*(?:[A-Z]?\d{1,4}[a-z]?)?|[A-Z]+|\d+")
_IDENTIFIER = re.compile(r"[a-z_]+")

_remembered: set[str] = set()


def mask(text: str) -> str:
    """Return the text with each secret replaced by MASK. Its lines stay as they are numbered."""
    _learn_from(text)
    return _replaced(text, _environment_secrets())


def masked(value: Any) -> Any:
    """Return JSON-like data, or a data class, with its texts masked.

    A part without a secret is returned as it is. Keys and private fields are not changed.
    """
    environment = _environment_secrets()

    def learn(text: str, name: str) -> str:
        _learn_from(text)
        return text

    def hide(text: str, name: str) -> str:
        if _is_secret(name, text):
            return MASK
        # A verdict or a knob's value stays, even if somebody's password is the same word.
        return text if _IDENTIFIER.fullmatch(text) else _replaced(text, environment)

    _with_texts(value, learn, {})  # first, since a secret may stand bare before it is named
    return _with_texts(value, hide, {})


def mask_arguments(words: Sequence[str]) -> list[str]:
    """Return a command's arguments with their secrets masked, and remember those."""
    shown = []
    for previous, word in zip(["", *words], words, strict=False):
        name, sign, value = word.partition("=")
        if previous.startswith("-") and "=" not in previous and _is_argument_secret(previous, word):
            name, sign, value = "", "", word
        elif not (sign and _is_argument_secret(name, value)):
            remember(word)
            shown.append(word)
            continue
        _learn([value])
        shown.append(name + sign + MASK)
    return [mask(word) for word in shown]


def remember(*texts: str) -> None:
    """Learn the secrets in a job's source texts, so that they are masked wherever they recur."""
    _learn(text[start:end] for text in texts for start, end in _spans(text))


def _learn_from(text: str) -> None:
    """Remember the text's secrets, but no plain words: `--token` may precede `required`."""
    found = (text[start:end] for start, end in _spans(text))
    _learn(each for each in found if _looks_generated(each) or not re.fullmatch(r"\D+|\d+", each))


def _learn(secrets: Iterable[str]) -> None:
    for secret in secrets:
        forms = {secret, unquote(secret), quote(secret, safe="", errors="replace")}
        _remembered.update(x for x in forms if len(x) >= SHORTEST_REMEMBERED and MASK not in x)


def _environment_secrets() -> frozenset[str]:
    return _secrets_among(tuple(os.environ.copy().items()))


@functools.lru_cache(1)
def _secrets_among(variables: tuple[tuple[str, str], ...]) -> frozenset[str]:
    values = (v for name, v in variables if name != "PWD" and _is_secret(name, v, certain=True))
    return frozenset(v for v in values if len(v) >= SHORTEST_REMEMBERED and not os.path.exists(v))


def _replaced(text: str, environment: frozenset[str]) -> str:
    spans = list(_spans(text))
    for secret in (*_remembered, *environment):
        if secret in text:
            pattern = rf"\b{secret}\b" if secret.isalpha() else re.escape(secret)
            if secret.isdigit():  # and not within a measured figure
                pattern = rf"(?<![\d.]){secret}(?!\d)"
            spans += (found.span() for found in re.finditer(pattern, text))
    if not spans:
        return text
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _with_texts(
    value: Any, change: Callable[[str, str], str], seen: dict[int, Any], name: str = ""
) -> Any:
    """Apply `change(text, name)` throughout. What was one object in two places stays one."""
    if isinstance(value, str):
        changed = change(value, name)
        return value if changed == value else changed
    if value is None or isinstance(value, int | float):
        return value
    if id(value) in seen:
        return seen[id(value)][1]
    if isinstance(value, Mapping):
        old = dict(value)
    elif isinstance(value, list | tuple):
        old = dict(enumerate(value))
    elif dataclasses.is_dataclass(value):
        names = (f.name for f in dataclasses.fields(value) if f.init and f.name[0] != "_")
        old = {each: getattr(value, each) for each in names}
    else:
        return value
    new = {
        k: _with_texts(v, change, seen, k if isinstance(k, str) else name) for k, v in old.items()
    }
    if all(new[key] is old[key] for key in old):
        result = value
    elif isinstance(value, Mapping):
        result = new
    elif isinstance(value, list | tuple):
        plain = list if isinstance(value, list) else tuple
        result = getattr(value, "_make", plain)(new.values())
    else:
        result = dataclasses.replace(value, **new)
    seen[id(value)] = (value, result)  # held, so that its id is not used again
    return result


@functools.lru_cache(4096)
def _spans(text: str) -> tuple[_Span, ...]:
    """Where the text shows a secret by its format or by its name."""
    spans = [found.span(1) for pattern in _FORMATS for found in pattern.finditer(text)]
    spans = [span for span in spans if not _PLACEHOLDER.fullmatch(text[slice(*span)])]
    return (*spans, *_named_values(text), *_private_keys(text), *_known_formats(text))


def _named_values(text: str) -> Iterator[_Span]:
    for named in _NAME.finditer(text):
        name, before = named[0], text[max(0, named.start() - 24) : named.start()]
        is_flag = name.startswith("--") and not name.startswith("---")
        if found := _QUOTED_VALUE.match(text, named.end()):
            value = found["value"]
            in_environment = bool(re.search(r"env\w*(\.\w+)?[\[(]['\"]$", before))
            if found["space"] and not is_flag:  # prose, such as: unknown token 'x'
                is_pair = _looks_generated(value)
            else:  # a list such as ["token", "label"] is no pair
                is_pair = not found["comma"] or not name.islower() or not name.isalpha()
            if is_pair and _is_secret(name, value, certain=in_environment):
                yield found.span("value")
        elif found := _BARE_VALUE.match(text, named.end()):
            is_query = found["sign"] == "=" and before[-1:] in ("?", "&", ";")
            is_setting = found["sign"] == "=" and (name.isupper() or re.search(r"\w $", before))
            value = re.split("[&;#]", found["value"])[0] if is_query else found["value"]
            value = value.rstrip(",.:;)]}")
            if is_query:
                secret = _is_secret(name, value, certain=True)
            elif is_flag or (is_setting and not re.search(r"[(\[]", value)):
                secret = _is_argument_secret(name, value)
            else:  # perhaps code, such as token=args.token
                is_literal = found["sign"].strip() and not re.search(r"[(\[]", value)
                secret = bool(is_literal) and _looks_generated(value) and _is_secret(name, value)
            if secret:
                yield found.start("value"), found.start("value") + len(value)


def _private_keys(text: str) -> Iterator[_Span]:
    """Yield each line of a private key apart, since a diff or traceback may show only some."""
    for block in _KEY_BLOCK.finditer(text):
        shortest = 2 if block[2] else 16  # without its end, other text may follow
        line = re.compile(rf"(?<!\\)[A-Za-z0-9/][A-Za-z0-9+/=]{{{shortest},}}")
        yield from (found.span() for found in line.finditer(text, *block.span(1)))


def _known_formats(text: str) -> Iterator[_Span]:
    if not _LONG_RUN.search(text):
        return
    for line in re.finditer(r".+", text):
        for pattern in _detectors() if _LONG_RUN.search(line[0]) else ():
            for found in pattern.finditer(line[0]):
                # A short group is only a prefix, and some patterns stop before the secret does.
                group = 1 if found.lastindex and len(found[1] or "") >= 16 else 0
                if whole := re.compile(r"[^\s'\"=:]").search(line[0], *found.span(group)):
                    end = found.start(group) + len(found[group].rstrip(' "'))
                    end += len(re.split(r"[^\w-]", line[0][end:], maxsplit=1)[0])
                    yield line.start() + whole.start(), line.start() + end


@functools.cache
def _detectors() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    left_out = ("IPPublicDetector", "PrivateKeyDetector", "BasicAuthDetector")
    plugins: Iterable[Any] = get_mapping_from_secret_type_to_class().values()
    kept = (plugin for plugin in plugins if plugin.__name__ not in left_out)
    return [pattern for plugin in kept for pattern in getattr(plugin, "denylist", ())]


def _is_argument_secret(name: str, value: str) -> bool:
    name = name.lstrip("-+")
    is_switch = name.startswith(("no-", "no_", "use-", "use_")) and not _looks_generated(value)
    return not is_switch and _is_secret(name, value, certain=name.rpartition(".")[2] == "key")


def _is_secret(name: str, value: str, certain: bool = False) -> bool:
    """Whether a value of this name is a secret. `certain` is for places where any key is one."""
    if not (named := _NAME.fullmatch(name)) or _PLACEHOLDER.fullmatch(value):
        return False
    ending = named[1].lower()
    words = re.sub(r"[.-]|(?<=[a-z])(?=[A-Z])", "_", name[: named.end(1)]).lower().strip("_")
    if ending in ("password", "passwd", "passphrase", "secret") or _is_listed(words):
        return not _PATH.fullmatch(value)
    if _PATH.fullmatch(value) or (words == "key" and re.fullmatch("[0-9a-f]{16}", value)):
        return False  # the latter is a study's own key
    if ending == "token":
        return not _VOCABULARY.search(words) or _looks_generated(value)
    if not f"_{words}".endswith(f"_{ending.replace('-', '_')}"):  # as in monkey and bypass
        return False
    if ending in ("key", "pass", "sig", "signature", "auth"):  # as in label_key and first_pass
        return certain or _looks_generated(value)
    return True


@functools.cache
def _is_listed(words: str) -> bool:
    if not words.endswith(("key", "pass")) or words in ("key", "pass"):
        return False
    from detect_secrets.plugins.keyword import DENYLIST

    return bool(re.search(rf"({'|'.join(DENYLIST)}|(access|secret)_?key)$", words))


def _looks_generated(value: str) -> bool:
    """Whether some part of it is neither a word nor a number, as `resnet50` and `x_2` are."""
    parts = re.findall(r"[A-Za-z0-9]{8,}", value)
    return any(len(part) >= 24 or not _WORDS.fullmatch(part) for part in parts)


def without_folders(text: str) -> str:
    """Remove the folders from paths, since a report is passed on and their names are private."""
    return re.sub(r"(?<![\w:/.<])/(?:[^\s/<>]+/)+", "…/", text)
