"""Runs the benchmarks, prints Markdown tables, and exits 1 if a ratio is missed."""

import argparse
import sys
from collections.abc import Callable

import apis
import download
import engines
import heavy
import install
import kubernetes
import landlock
import lasting
import magics
import peers
import project
import reach
import scale
import screen
import search
import service
import undo
import workspace
from rig import Target


def main() -> int:
    parts: dict[str, Callable[[], list[Target]]] = {
        "peers": lambda: peers.targets(options.engine),
        "engines": lambda: engines.targets(options.engine),
        "scale": scale.targets,
        "search": search.targets,
        "apis": apis.targets,
        "lasting": lasting.targets,
        "heavy": heavy.targets,
        "landlock": landlock.targets,
        "kubernetes": kubernetes.targets,
        "service": service.targets,
        "workspace": workspace.targets,
        "project": project.targets,
        "undo": undo.targets,
        "install": install.targets,
        "magics": magics.targets,
        "download": download.targets,
        "reach": reach.targets,
        "screen": screen.targets,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument("--engine", choices=["docker", "podman"], action="append", default=[], help="measure it too")
    options = parser.parse_args()
    targets = [target for name, part in parts.items() if options.only in (None, name) for target in part()]
    print("\n| Work | sandbook | Against | Ratio | At most |\n|---|---|---|---|---|", *targets, sep="\n")
    return 0 if all(target.holds() for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
