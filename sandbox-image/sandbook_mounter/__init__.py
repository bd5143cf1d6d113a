"""The argument of `python -c` that starts the mounter, which gives a running sandbox a folder of the host's.

The mounter runs outside the sandbox, with the right to mount, and is in Python because that is the one program that
every engine's image has. Its other modules follow as arguments: a name and a source for each, in the order of import.
"""

import sys
from types import ModuleType

for name, source in zip(sys.argv[1::2], sys.argv[2::2]):
    module = sys.modules[name] = ModuleType(name)
    module.__package__ = "sandbook_mounter"
    exec(compile(source, f"<{name}>", "exec"), vars(module))
