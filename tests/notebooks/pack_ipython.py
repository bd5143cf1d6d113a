"""Makes wheels of this Python's IPython and of what it needs, in place of an index: `pack_ipython.py FOLDER`."""

import sys
import zipfile
from importlib import metadata

from packaging.requirements import Requirement

names = ["ipython"]
for name in names:
    distribution = metadata.distribution(name)
    needed = [Requirement(text) for text in distribution.requires or ()]
    names += {need.name for need in needed if not need.marker or need.marker.evaluate({"extra": ""})} - set(names)
    tag = distribution.read_text("WHEEL").split("Tag: ")[-1].split()[0]
    stem = f"{distribution.name.replace('-', '_')}-{distribution.version}-{tag}"
    with zipfile.ZipFile(f"{sys.argv[1]}/{stem}.whl", "w") as wheel:
        for file in distribution.files:
            # Jedi's thousands of stubs would take most of the time.
            if ".." not in file.parts and file.suffix not in (".pyc", ".pyi"):
                wheel.write(file.locate(), str(file))
