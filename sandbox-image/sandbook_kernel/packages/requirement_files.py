"""Reads the words of `pip install`, and the files that they name, as pip does. The host checks each requirement."""

from __future__ import annotations

import codecs
import os
import re

from .errors import InstallError

FILE_OPTION = re.compile(r"(-r|-c|--requirement\b|--constraint\b)[=\s]*(.*)")
COMMENT = re.compile(r"(?:^|\s+)#.*")
VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
HASH_OPTION = re.compile(r"\s+--hash[=\s]\s*")
DECLARED_ENCODING = re.compile(rb"(?:.*\n)??#.*?coding[:=]\s*([-\w.]+)")
# UTF-32 comes first, since its mark starts like that of UTF-16.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
MAX_NESTING = 30


class Wanted:
    def __init__(self, words: list[str]) -> None:
        self.requirements: list[str] = []
        self.constraints: list[str] = []
        rest = iter(words)
        for word in rest:
            if option := FILE_OPTION.fullmatch(word):
                self._read_file(option[1], option[2] or next(rest, ""), depth=1)
            else:
                self.requirements.append(word)

    def _read_file(self, option: str, path: str, depth: int) -> None:
        if not path or "://" in path:
            raise InstallError(f"{option} takes the name of a file, and no URL")
        if depth > MAX_NESTING:
            raise InstallError(f"{path} includes itself")
        found = self.constraints if option in ("-c", "--constraint") else self.requirements
        for number, line in _lines_of(path):
            if (nested := FILE_OPTION.fullmatch(line)) and "://" not in line:
                self._read_file(nested[1], os.path.join(os.path.dirname(path), nested[2].strip("'\"")), depth + 1)
            elif line.startswith("-") or "/" in line:
                # The rest of the line may hold an index's token.
                what = "a URL or path" if nested or line[0] != "-" else re.findall(r"--[\w-]*|-.?", line)[0]
                raise InstallError(f"{path}, line {number}: {what} is not taken. Only requirements, -r and -c are")
            else:
                found.append(HASH_OPTION.sub(" --hash=", line))


def _lines_of(path: str) -> list[tuple[int, str]]:
    """Without comments, and with each line that a backslash continues joined to the next."""
    lines = []
    begun = ""
    for number, line in enumerate([*_text_of(path).splitlines(), ""], 1):
        if line.endswith("\\") and not COMMENT.match(line):
            begun += line[:-1]
            continue
        line = COMMENT.sub("", begun + COMMENT.sub("", line)).strip()
        begun = ""
        if line:
            lines.append((number, VARIABLE.sub(lambda name: os.environ.get(name[1]) or name[0], line)))
    return lines


def _text_of(path: str) -> str:
    with open(os.path.expanduser(path), "rb") as file:
        data = file.read()
    declared = DECLARED_ENCODING.match(data)
    unmarked = declared[1].decode() if declared else "utf-8"
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark)), unmarked)
    try:
        # Only comments have anything but ASCII.
        return data.decode(encoding, errors="replace")
    except LookupError:
        raise InstallError(f"{path} is in the unknown encoding {encoding}") from None
