"""The Python side of sandbook. Standard library only, Python 3.9 and later.

Start-up time is the first cell's latency, so costly modules (`re`, `json`, `functools`, `typing`,
`asyncio`, `inspect`, `traceback`) are imported where they are first needed, or give way to their C halves.
"""

CELL_FILE_PREFIX = "<cell "
KERNEL_FILE_PREFIX = "<sandbook_kernel"
# SIGKILL, as Python and as a shell report it.
KILLED_CODES = (-9, 137)
KILLED_HINT = "The process may have been killed for passing the memory limit (--memory)."

# A script's code bears its file's name, since libraries look there for the folder and the module.
script_files: set[str] = set()


def is_cell_file(filename: str) -> bool:
    return filename.startswith(CELL_FILE_PREFIX) or filename in script_files
