"""The `git` on a cell's `PATH`. It is a program of its own, which `programs.py` writes into the sandbox.

To the real git, a blanked or hidden file looks changed, and one above the workspace looks removed. So git gets a copy
of the index in which those are skipped, and what it stages there is copied back. Where git fails for want of a grant,
this says so.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = os.path.dirname(__file__)
OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
WITHOUT_INDEX = {
    "",
    "branch",
    "cat-file",
    "clone",
    "config",
    "init",
    "log",
    "rev-list",
    "rev-parse",
    "show",
    "worktree",
}
COMPARING = {"status", "diff", "diff-files", "diff-index"}
READING = {*COMPARING, "blame", "describe", "grep", "ls-files"}
# With these, `git diff` does not open the files.
NAMES_ONLY = {"--name-only", "--name-status", "--quiet", "--raw"}
# What git says when the sandbox has refused something.
REFUSALS = (b"Read-only file system", b"couldn't set '", b"write new index", b"sparse-checkout", b"/.sandbook-git-")
FAILED = 128


class Git:
    def __init__(self, settings: dict[str, Any], words: list[str]) -> None:
        place = 0
        while place < len(words) and words[place].startswith("-"):
            place += 2 if words[place] in OPTIONS_WITH_A_VALUE else 1
        self.settings = settings
        self.options = words[:place]
        self.words = words[place:]
        self.command = self.words[0] if self.words else ""
        self.scratch = f"{os.environ.get('TMPDIR', '/tmp')}/.sandbook-git-{os.urandom(8).hex()}"

    def start(self, words: list[str], streams: dict[int, int]) -> int:
        program = self.settings["program"]
        actions = [(os.POSIX_SPAWN_DUP2, descriptor, stream) for stream, descriptor in streams.items()]
        defaults = (_signal.SIGPIPE, _signal.SIGINT)
        return os.posix_spawn(
            program, [program, *self.options, *words], os.environ, file_actions=actions, setsigdef=defaults
        )

    def ask(self, *words: str, paths: list[str] | None = None) -> str:
        """Its output, or nothing if it fails. `paths` is its input."""
        reader, writer = os.pipe()
        with open(os.devnull if paths is None else self.scratch + "/input", "w+b") as given, open(os.devnull) as null:
            given.write(b"".join(os.fsencode(path) + b"\0" for path in paths or ()))
            given.seek(0)
            child = self.start(list(words), {0: given.fileno(), 1: writer, 2: null.fileno()})
        os.close(writer)
        with open(reader, "rb") as output:
            answer = os.fsdecode(output.read())
        return "" if os.waitpid(child, 0)[1] else answer

    def run(self) -> int:
        """Runs the command that was asked for."""
        reader, writer = os.pipe()
        child = self.start(self.words, {2: writer})
        os.close(writer)
        complaints = b""
        while part := os.read(reader, 1 << 16):
            sys.stderr.buffer.write(part)
            sys.stderr.flush()
            complaints = (complaints + part)[-(1 << 16) :]
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        signs = (b"not a git repository",) if self.settings["is_closed"] else REFUSALS
        if any(sign in complaints for sign in signs) and self.is_about_workspace():
            say(self.settings["advice"])
        for path in (file["path"] for file in self.settings["masked"]):
            if b"would be overwritten" in complaints and os.fsencode(f"\t{path}\n") in complaints:
                say(f"{path} is blanked or hidden, so only the user's own git can replace it, edited or not.")
        return status if status >= 0 else FAILED - status

    def is_about_workspace(self) -> bool:
        named = [folder for option, folder in zip(self.options, self.options[1:]) if option == "-C"]
        return holds(self.settings["workspace"], os.path.realpath(os.path.join(".", *named)))


class IndexCopy:
    def __init__(self, git: Git, top: str, index: str) -> None:
        self.git = git
        self.top = top
        self.index = index
        self.lock = index + ".lock"
        self.copy = git.scratch + "/index"
        self.masked = {file["path"]: file for file in git.settings["masked"] if file["work_tree"] == top}
        workspace = git.settings["workspace"]
        self.visible = workspace[len(top) + 1 :] + "/" if workspace != top and holds(top, workspace) else ""

    def is_needed(self) -> bool:
        return bool(self.masked or self.visible)

    def run(self) -> int:
        is_locked = False
        try:
            if self.git.command not in READING:
                os.close(os.open(self.lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
                is_locked = True
        except FileExistsError:
            say(f"{self.lock} exists, so another git seems to be running in this repository.")
            return FAILED
        except OSError:
            is_locked = False  # The command may only read.
        os.mkdir(self.git.scratch)
        try:
            skipped = self.prepare()
            before = identity(self.copy)
            os.chmod(self.git.scratch, 0o700 if is_locked else 0o500)
            status = self.git.run()
            if is_locked and identity(self.copy) != before:
                self.copy_back(skipped)
                is_locked = False
            return status
        finally:
            if is_locked:
                os.unlink(self.lock)
            os.chmod(self.git.scratch, 0o700)
            for name in os.listdir(self.git.scratch):
                os.unlink(f"{self.git.scratch}/{name}")
            os.rmdir(self.git.scratch)

    def prepare(self) -> set[str]:
        """Returns the paths that git is to skip."""
        if os.path.exists(self.index):
            copy_file(self.index, self.copy, time_of=self.index)
        os.environ["GIT_INDEX_FILE"] = self.copy
        compared = self.show_edits() if self.git.command in COMPARING else set()
        skipped = {path for path in self.tracked("Hh") if path in self.masked or not path.startswith(self.visible)}
        skipped -= compared
        self.mark("--skip-worktree", skipped)
        if self.git.command == "reset":
            # Files have another owner here, for which `--hard` would write them all anew.
            self.git.ask("update-index", "-q", "--refresh")
        return skipped

    def show_edits(self) -> set[str]:
        """Returns the masked files that the person has edited, and that this command can compare."""
        compared = set()
        wants_names = self.git.command == "status" or not NAMES_ONLY.isdisjoint(self.git.words)
        for path, file in self.masked.items():
            if not file["is_edited"]:
                continue
            if file["differs_by_name" if wants_names else "differs_by_line"]:
                compared.add(path)
            else:
                say(f"{path} has changes that git cannot show here, because they are hidden from cells.")
        if compared and not wants_names:
            self.compare_without_blanks(compared)
        return compared

    def compare_without_blanks(self, paths: set[str]) -> None:
        """A patch is made from the blanked form of both sides. `--stat` counts in the stored form of both."""
        scratch = self.git.scratch
        attributes = ""
        settings = {
            "core.attributesFile": f"{scratch}/attributes",
            "diff.blanked.textconv": f'f() {{ cat "{scratch}/$(git hash-object -- "$1")" 2>&- || cat -- "$1"; }}; f',
        }
        for number, path in enumerate(paths):
            stored_lines: dict[bytes, bytes] = {}
            for blob, blanked in self.masked[path]["blanked_blobs"].items():
                write(f"{scratch}/{blob}", blanked.encode())
                stored = os.fsencode(self.git.ask("cat-file", "blob", blob))
                stored_lines.update(zip(blanked.encode().splitlines(True), stored.splitlines(True)))
            with open(f"{self.top}/{path}", "rb") as file:
                write(f"{scratch}/filled-{number}", b"".join(stored_lines.get(line, line) for line in file))
            settings[f"filter.filled-{number}.clean"] = f'cat "{scratch}/filled-{number}"'
            pattern = "".join(letter if letter.isalnum() or letter in "./" else f"[{letter}]" for letter in path)
            attributes += f'"/{pattern}" diff=blanked filter=filled-{number}\n'
        write(f"{scratch}/attributes", os.fsencode(attributes))
        for name, value in settings.items():
            self.git.options += ["-c", f"{name}={value}"]

    def copy_back(self, skipped: set[str]) -> None:
        self.mark("--no-skip-worktree", skipped.intersection(self.tracked("Ss")))
        if not skipped.isdisjoint(self.tracked("Ss")):
            raise OSError("git could not change its index")
        # Git has not looked at the skipped files, so the index must not seem newer than its knowledge of them.
        copy_file(self.copy, self.lock, time_of=self.index if os.path.exists(self.index) else self.copy)
        try:
            os.rename(self.lock, self.index)
        except OSError as error:
            raise OSError(f"Nothing was staged ({error.strerror}). {self.git.settings['advice']}") from None

    def tracked(self, tags: str) -> list[str]:
        entries = self.git.ask("-C", self.top, "ls-files", "-v", "-z").split("\0")
        return [entry[2:] for entry in entries if entry and entry[0] in tags]

    def mark(self, option: str, paths: set[str]) -> None:
        if paths:
            self.git.ask("-C", self.top, "update-index", option, "-z", "--stdin", paths=sorted(paths))


def identity(path: str) -> tuple[int, int] | None:
    return (os.stat(path).st_ino, os.stat(path).st_ctime_ns) if os.path.exists(path) else None


def copy_file(source: str, target: str, time_of: str) -> None:
    """By an index's time, git tells the files that may have changed just as it looked at them."""
    modified = os.stat(time_of).st_mtime_ns
    with open(source, "rb") as file:
        write(target, file.read())
    os.utime(target, ns=(modified, modified))


def write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


def holds(folder: str, path: str) -> bool:
    return (path + "/").startswith(folder + "/")


def say(line: str) -> None:
    print(f"sandbook: {line}", file=sys.stderr, flush=True)


def reach_submodules(git: Git) -> None:
    """Git runs itself in each submodule, and looks for itself in its own folder first."""
    folder = FOLDER + "/git-core"
    if not os.path.lexists(folder + "/git"):
        usual = git.ask("--exec-path").strip()
        os.makedirs(folder, exist_ok=True)
        links = {name: f"{usual}/{name}" for name in os.listdir(usual) if name != "git"}
        for name, target in {**links, "git": FOLDER + "/bin/git"}.items():
            if not os.path.lexists(f"{folder}/{name}"):
                os.symlink(target, f"{folder}/{name}")
    os.environ["GIT_EXEC_PATH"] = folder


def main() -> int:
    # Git gets the interrupt too, and this process tidies up after it.
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    with open(FOLDER + "/git-settings", "rb") as file:
        settings = marshal.load(file)
    git = Git(settings, sys.argv[1:])
    has_work = settings["masked"] or settings["is_subfolder"]
    if not has_work or git.command in WITHOUT_INDEX or "GIT_INDEX_FILE" in os.environ:
        return git.run()
    places = git.ask("rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
    if len(places) != 2:
        return git.run()
    top, git_folder = places
    if any(file["work_tree"].startswith(top + "/") for file in settings["masked"]):
        reach_submodules(git)
    index = IndexCopy(git, top, git_folder + "/index")
    return index.run() if index.is_needed() else git.run()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        say(str(error))
        sys.exit(FAILED)
