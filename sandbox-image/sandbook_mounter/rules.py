"""What the broker may not change, as the host has laid down. Case makes no difference, since it makes none on a Mac."""

from __future__ import annotations

import os
import re
import unicodedata
from typing import Any

# With these in it, git takes any folder for a repository, and obeys the `config` there.
REPOSITORY_MARKS = ({"head", "objects", "refs"}, {"head", "commondir"})
SPELLINGS = {"head": "HEAD"}
REPOSITORY_NAMES = {".git", ".hg", ".jj"}
# What is inside an installed package.
PACKAGE_CONTENT = re.compile(r"/(?:node_modules|site-packages)/[^/]+/(.+)", re.DOTALL)


def _fold(path: bytes) -> str:
    text = os.fsdecode(path)
    return text.lower() if text.isascii() else unicodedata.normalize("NFD", text).casefold()


class Pattern:
    def __init__(self, pattern: dict[str, Any]) -> None:
        try:
            self.regex = re.compile(pattern["regex"].encode(), re.DOTALL)
        except re.error:
            # A user's own expression may have a form that Python lacks. It then denies too much, not too little.
            self.regex = re.compile(b".*", re.DOTALL)
        self.spelling: dict[str, str] | None = pattern["spelling"]
        self.fits_files = pattern["fits_files"]
        self.fits_folders = pattern["fits_folders"]
        self.denies: bool = pattern["denies"]

    def fits(self, path: bytes, is_folder: bool) -> bool:
        if not (self.fits_folders if is_folder else self.fits_files):
            return False
        if self.spelling is None:
            return bool(self.regex.fullmatch(path))
        folder, before, after = (self.spelling[key].encode() for key in ("folder", "before", "after"))
        return path.startswith(folder) and bool(self.regex.search(before + path[len(folder) :] + after))


class Rules:
    """Paths are relative to the shared folder."""

    def __init__(self, folder: bytes, rules: dict[str, Any]) -> None:
        self.folder = folder
        self.patterns = [list(map(Pattern, reversed(patterns))) for patterns in rules["patterns"]]
        names = "|".join(re.escape(name).replace(r"\*", "[^/]*") for name in rules["names"])
        self.names = re.compile(f"/({names})/")
        self.first_parts = {name.partition("/")[0] for name in rules["names"] if "/" in name}
        self.read_only = {_fold(bytes.fromhex(path)) for path in rules["read_only"]}
        self.pinned = {_fold(bytes.fromhex(path)) for path in rules["pinned"]}

    def is_read_only(self, path: bytes, is_folder: bool) -> bool:
        return bool(self.names.search(f"/{_fold(path)}/")) or self.is_in_guarded_place(path, is_folder)

    def may_remove(self, path: bytes, is_folder: bool) -> bool:
        """Packages come with their authors' `.idea` and `.husky`, over which `npm ci` must not fail."""
        named = "/" + _fold(path)
        content = PACKAGE_CONTENT.search(named)
        if content and REPOSITORY_NAMES.isdisjoint(content[1].split("/")):
            named = named[: content.start(1)]
        return not self.names.search(named + "/") and not self.is_in_guarded_place(path, is_folder)

    def is_in_guarded_place(self, path: bytes, is_folder: bool) -> bool:
        if self.is_denied_by_client(path, is_folder):
            return True
        folded = _fold(path)
        while folded and folded not in self.read_only:
            folded = folded.rpartition("/")[0]
        return bool(folded)

    def is_denied_by_client(self, path: bytes, is_folder: bool) -> bool:
        step = os.path.join(self.folder, path).rstrip(b"/") if self.patterns else b""
        while step:
            for patterns in self.patterns:
                if next((pattern.denies for pattern in patterns if pattern.fits(step, is_folder)), False):
                    return True
            step = step.rpartition(b"/")[0]
            is_folder = True
        return False

    def denies_content(self, parent: int, name: bytes, new_path: bytes) -> bool:
        """Whether something in a folder would be denied, once that had been moved to a new path."""
        for above, folders, files, _ in os.fwalk(name, dir_fd=parent) if self.patterns else ():
            moved = new_path + above[len(name) :] + b"/"
            if any(self.is_denied_by_client(moved + entry, entry in folders) for entry in folders + files):
                return True
        return False

    def is_pinned(self, path: bytes) -> bool:
        """Whether it is on the way to something guarded, so that a link or another folder there would replace that."""
        folded = _fold(path)
        return folded in self.pinned or folded.rpartition("/")[2] in self.first_parts


class GitRules(Rules):
    """For git's own folder, where only the clients' rules count. `git.py` says what may be changed there."""

    def __init__(self, folder: bytes, patterns: list[Any]) -> None:
        super().__init__(folder, {"patterns": patterns, "names": [], "read_only": [], "pinned": []})

    def is_read_only(self, path: bytes, is_folder: bool) -> bool:
        return self.is_denied_by_client(path, is_folder)


def would_make_repository(folder: int, name: bytes) -> bool:
    folded = _fold(name)
    return any(
        folded in marks and all(_exists(SPELLINGS.get(other, other), folder) for other in marks - {folded})
        for marks in REPOSITORY_MARKS
    )


def _exists(name: str, folder: int) -> bool:
    try:
        os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return False
    return True
