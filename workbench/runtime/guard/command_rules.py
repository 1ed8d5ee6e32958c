"""Decides whether a command can have an effect outside a trial. What is not known here can."""

import enum
import os
import re
import shlex
from collections.abc import Sequence

from workbench.runtime.guard.http_requests import request_for


class Effect(enum.IntEnum):
    """The most that a command does."""

    REPORTS = 0
    WRITES = 1  # files, which an overlay keeps in the trial
    DOWNLOADS = 2  # and writes files
    UNKNOWN = 3


# Each pattern is matched against a program's name and its arguments, joined by spaces.
_EFFECTS = {
    Effect.REPORTS: re.compile(
        r"(uname|whoami|id|lscpu|lspci|nproc|free|df|du|ls|pwd|cat|head|tail|wc|grep|egrep|cut|tr"
        r"|echo|printf|which|clear|cls|file|stat|ps|sleep|true|false|test|cd|exit|uptime|getconf"
        r"|printenv|stty size|tput|md5sum|sha1sum|sha256sum|basename|dirname|realpath|lsb_release"
        r"|fc-list|system_profiler|sw_vers|nvcc --version|export|zcat|git --version"
        r"|git( -C \S+)? (rev-parse|describe|version|log)"
        r"|objdump|ldconfig -p|gcc -Wl,-t|ld -t|gcloud config get)( .*)?"
        r"|dot( -[TVK]\S*| [^-]\S*)*|sort( -[a-np-z]+\S*)*|uniq( -\w)*|date( -[uRI])*( \+.*)?"
        r"|awk (?!.*(system|[|>]|-f\b)).*|sed -n [\d,$]+p( [^-]\S*)*"
        r"|hostname( -[fiIs])?|sysctl( -[an]| [\w.]+)*"
        r"|nvidia-smi( (-[Lqx]|--list-gpus|--query\S*|--format\S*|--id=\S+|topo -m|-[idl] \S+))*",
        re.DOTALL,
    ),
    Effect.WRITES: re.compile(
        r"(mkdir|rmdir|rm|cp|mv|ln|touch|chmod|tee|sort|uniq|shuf|split|sed|dot|zip|unzip|unrar|7z"
        r"|gzip|gunzip|bzip2|bunzip2|xz|unxz|zstd|git (status|diff|show|branch))( .*)?"
        r"|tar(?!.* --(to-command|checkpoint-action)) [^:]*|find(?!.* -(exec|ok))( .*)?",
        re.DOTALL,
    ),
    Effect.DOWNLOADS: re.compile(
        r"wget( (-[qcNv]*[OP]?-?|-n[cv]|--(quiet|continue|no-check-certificate|no-clobber"
        r"|no-verbose|show-progress|(output-document|directory-prefix|progress)=\S+)|[^-\s]\S*))+"
        r"|curl( (-[LOJsSfk#]*[oC]?|--(location|output|remote-name|silent|show-error|fail"
        r"|insecure|create-dirs|progress-bar|retry)|[^-\s]\S*))+|git clone .*"
    ),
}
_PYTHON = re.compile(r"python[\d.]*")
_SKIPS_START_UP = re.compile(r"-[bBdOqsuvx]*[EIS]")  # so that it would not load the guard
_SHELLS = ("sh", "bash", "dash", "zsh")
_KEYWORDS = ("for", "while", "until", "if", "case", "{", "!")
_TOKEN = re.compile(
    r"""(?P<redirection> [012]?(?:[<>]&|>>|>\||<>|[<>]) | &>>?)
    | (?P<separator> [;&|()\n])
    | (?P<word> (?:'[^']*' | "(?:\\.|[^"\\])*" | \\. | [^\s'"\\;&|<>()])+)
    | (?P<unclosed> \S)""",
    re.VERBOSE | re.DOTALL,
)


def programs_of(words: Sequence[str]) -> list[tuple[str, Effect]]:
    """Return each program that a command starts, with the most that it does.

    Python only reports, since it loads the guard itself.
    """
    if not words:
        return []
    name = os.path.basename(words[0])
    if name in _SHELLS and len(words) > 2 and words[1] == "-c":
        return _programs_in_shell(words[2])
    if _PYTHON.fullmatch(name):
        unguarded = any(map(_SKIPS_START_UP.match, _options_of_python(words[1:])))
        return [(words[0], Effect.UNKNOWN if unguarded else Effect.REPORTS)]
    line = " ".join([name, *words[1:]])
    effect = next((e for e, pattern in _EFFECTS.items() if pattern.fullmatch(line)), Effect.UNKNOWN)
    if effect is Effect.DOWNLOADS and not all(request_for("GET", x).only_reads for x in words):
        effect = Effect.UNKNOWN
    return [(words[0], effect)]


def _options_of_python(words: Sequence[str]) -> list[str]:
    options = []
    for previous, word in zip(["", *words], words, strict=False):
        if word in ("-c", "-m") or not (word.startswith("-") or previous in ("-W", "-X")):
            break
        options.append(word)
    return options


def _programs_in_shell(line: str) -> list[tuple[str, Effect]]:
    if inner := re.search(r"\$\(([^()]*)\)", line):
        return _programs_in_shell(inner[1]) + _programs_in_shell(line.replace(inner[0], "_", 1))
    if re.search(r"`|[$<>]\(|<<|/dev/(tcp|udp)/|\bPYTHONPATH=", line):
        return [("sh", Effect.UNKNOWN)]
    commands: list[list[str]] = [[]]
    writes, redirection = False, ""
    for token in _TOKEN.finditer(line.replace("\\\n", "")):
        if token["unclosed"]:
            return [("sh", Effect.UNKNOWN)]
        if token["separator"]:
            commands.append([])
        elif token["word"] and redirection:
            writes |= ">" in redirection and not re.fullmatch(r"/dev/null|\d", token[0])
        elif token["word"] and (commands[-1] or not re.match(r"\w+=", token[0])):
            commands[-1] += shlex.split(token[0])
        redirection = token["redirection"]
    if any(words[0] in _KEYWORDS for words in commands if words):
        return [("sh", Effect.UNKNOWN)]
    programs = [program for words in commands for program in programs_of(words)]
    if writes:
        return [(name, max(e, Effect.WRITES)) for name, e in programs] or [("sh", Effect.WRITES)]
    return programs
