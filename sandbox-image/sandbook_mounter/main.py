"""Reads a line that sets the mounter up, and then one request a line. `src/sandbox/mounter.rs` is the other end.

It answers each request with `done` and a list of paths, or ends with the reason as its last line.
"""

from __future__ import annotations

import array  # noqa: F401 - `socket` would import it late.
import json
import os
import sys
import warnings
from contextlib import suppress
from typing import Any

from .broker import Broker, NamespaceBroker
from .host import Host
from .launcher import HostTree, Launcher
from .mounts import Mounts, Sandbox
from .paths import Tree
from .repository import Repository
from .rules import GitRules, Rules


def repository_for(request: dict[str, Any], earlier: Repository | None, mounts: Mounts | Launcher) -> Repository:
    rules = GitRules(bytes.fromhex(request["folder"]), request["patterns"])
    repository = earlier
    if not repository or repository.tree.rules.folder != rules.folder:
        repository = Repository(tree_for(mounts, rules))
    repository.set_up(rules, request)
    return repository


def tree_for(mounts: Mounts | Launcher, rules: Rules) -> Tree:
    return HostTree(mounts, rules) if isinstance(mounts, Launcher) else Tree(mounts.writable_root(rules.folder), rules)


def start_broker(host: Host, mounts: Mounts | Launcher, rules: Rules) -> Broker:
    tree = tree_for(mounts, rules)
    if isinstance(mounts, Launcher):
        return mounts.start_broker(host, tree)
    return NamespaceBroker(host, tree, mounts.setup, mounts.sandbox)


def main() -> None:
    # Nothing may be imported from the sandbox's files, once its namespace has been entered.
    sys.meta_path.clear()
    warnings.simplefilter("ignore")
    os.umask(0o022)
    with suppress(PermissionError):
        os.setgroups([])
    host = Host()
    setup = json.loads(host.read_line())
    # Under landlock it is the descriptor that leads to the sandbox's launcher.
    launcher = sys._xoptions.get("launcher")
    mounts = Launcher(int(launcher), setup) if launcher else Mounts(Sandbox(setup["pid"]), setup)
    broker = None
    while True:
        request = json.loads(host.requests.get() if broker else host.read_line())
        kind = request["kind"]
        opened = []
        if kind == "write" and broker:
            broker.tree.rules = Rules(mounts.folder, request["rules"])
        elif kind == "write":
            broker = start_broker(host, mounts, Rules(mounts.folder, request["rules"]))
        elif kind == "git" and broker:
            broker.repository = request["rules"] and repository_for(request["rules"], broker.repository, mounts)
        elif kind == "clear_set_id" and broker:
            for path in request["paths"]:
                broker.clear_set_id(bytes.fromhex(path))
        else:
            opened = mounts.carry_out(request)
        host.write_line("done " + json.dumps(opened))


main()
