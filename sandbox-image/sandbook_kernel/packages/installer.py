"""`runtime.install`, `%pip` and PEP 723. The host fetches; here they are only asked for and put to use."""

from __future__ import annotations

import importlib
import os
import re
import shlex
import sys
from collections.abc import Iterable

from ..api import calls
from ..magics import shell
from . import package_path
from .errors import InstallError as InstallError
from .requirement_files import Wanted

SCRIPT_BLOCK = r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*)# ///[ \t]*$"
# Any other command only reads, and is left to pip itself.
ANSWERED_HERE = r"(?:-\S+ +)*(?:install\b|(?:list|freeze)\s*(?:$|[|;&>#]|[12]>))"
# `!pip install`, as it is written to reach the right Python.
PIP_IN_A_SHELL = rf"(?:uv +|\S*python[\d.]*['\"]? +-m +)?pip3? +(?={ANSWERED_HERE})"
# Up to the first operator, redirection or comment. The `>` of `pandas>=2` is meant for pip.
ARGUMENTS = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|(?!\s[12]?>(?!=)|\s#)[^;&|])*""")
NEXT_COMMAND = re.compile(r"(?:\s*[12&]?>\s*(?:&[12]|/dev/null))*\s*(?:&&|;)\s*")
OPTIONS_WITHOUT_EFFECT = re.compile(
    r"-q+|--(quiet|user|system|no-cache-dir|no-input|break-system-packages|disable-pip-version-check|prefer-binary"
    r"|no-warn-script-location|no-warn-conflicts|no-color|progress-bar=\w+|root-user-action=\w+)"
)
USAGE = "%pip takes `install` with requirements, -U, -q, -r FILE and -c FILE. The index is in the user's own settings"


def install(
    requirements: Iterable[str], upgrade: bool = False, script: str | None = None, constraints: Iterable[str] = ()
) -> dict[str, str]:
    """Returns the version of each package that was asked for."""
    before = _distributions(sys.path)
    answer = calls.ask(
        "install",
        InstallError,
        requirements=requirements,
        constraints=list(constraints),
        script=script,
        upgrade=upgrade,
        interpreter=package_path.INTERPRETER,
        python=".".join(map(str, sys.version_info[:3])),
        own=_distributions(path for path in sys.path if path != package_path.FOLDER),
    )
    if not package_path.IS_MOUNTED:
        from .package_copy import copy_packages

        copy_packages()
    package_path.refresh()
    importlib.invalidate_caches()
    for note in filter(None, (answer["note"], _note_on_old_versions(before))):
        print(f"[{note}]", file=sys.stderr)
    return dict(answer["versions"])


def install_for_script(comments: str) -> None:
    if block := re.search(SCRIPT_BLOCK, comments):
        install([], script=re.sub(r"(?m)^# ?", "", block[1]))


def pip(line: str) -> None:
    """Takes what follows `pip` on its line."""
    if not re.match(ANSWERED_HERE, line):
        shell.show(f"{shlex.quote(sys.executable)} -m pip {line}")
    elif _split(line)[1]:
        shell.show(_with_output_of_pip(line))
    else:
        print(_run_pip(line), end="")


def with_pip_done(command: str) -> str:
    """Runs pip, if a shell line starts with it, and gives the line with pip's output and status in its place."""
    start = re.match(PIP_IN_A_SHELL, command)
    return _with_output_of_pip(command[start.end() :]) if start else command


def _with_output_of_pip(line: str) -> str:
    arguments, rest = _split(line)
    try:
        output = _run_pip(arguments)
    except InstallError as error:
        if "||" not in rest and ";" not in rest:
            raise
        return f"(printf '%s\\n' {shlex.quote(str(error))} >&2; false) {rest}"
    if link := NEXT_COMMAND.match(rest):
        rest = link[0] + with_pip_done(rest[link.end() :])
    return f"printf %s {shlex.quote(output)} {rest}"


def _split(line: str) -> tuple[str, str]:
    arguments = ARGUMENTS.findall(line)[0]
    return arguments, line[len(arguments) :]


def _run_pip(arguments: str) -> str:
    words = shlex.split(arguments)
    is_quiet = any(word.startswith(("-q", "--quiet", "-Uq")) for word in words)
    command, *rest = [word for word in words if not OPTIONS_WITHOUT_EFFECT.fullmatch(word)] or [""]
    if command in ("list", "freeze") and not rest:
        return "".join(f"{name}=={version}\n" for name, version in sorted(_distributions(sys.path).items()))
    upgrades = [word for word in rest if re.fullmatch(r"--upgrade|-q*Uq*", word)]
    words = [word for word in rest if word not in upgrades]
    if command != "install" or not words:
        raise InstallError(USAGE)
    wanted = Wanted(words)
    if option := next((word for word in wanted.requirements if word.startswith("-")), None):
        raise InstallError(f"{USAGE}, and {option} is not taken")
    versions = install(wanted.requirements, upgrade=bool(upgrades), constraints=wanted.constraints)
    installed = ", ".join(f"{name} {version}" for name, version in versions.items())
    return "" if is_quiet else f"Installed: {installed}\n"


def _distributions(folders: Iterable[str]) -> dict[str, str]:
    """From the folders' names, since `importlib.metadata` takes longer than a whole install can."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, folders):
        for entry in os.listdir(folder):
            if parts := re.fullmatch(r"([^-]+)-([^-]+)(?:-py.+)?\.(?:dist|egg)-info", entry):
                found.setdefault(re.sub(r"[_.]+", "-", parts[1]).lower(), parts[2])
    return found


def _note_on_old_versions(before: dict[str, str]) -> str | None:
    now = _distributions(sys.path)
    in_use = [f"{name} {old}" for name, old in before.items() if now.get(name, old) != old and _is_imported(name)]
    return f"Already imported, and in use until Python restarts: {', '.join(in_use)}." if in_use else None


def _is_imported(distribution: str) -> bool:
    from importlib import metadata

    return any(file.parts[0].partition(".")[0] in sys.modules for file in metadata.files(distribution) or ())
