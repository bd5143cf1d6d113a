"""A cell that defines `change`, which makes seeded random changes to the working directory."""

import mmap
import os
import random
import shutil
from contextlib import suppress

NAMES = [b"a", b"b", b"c d", b"\xff\xfe", "é\n".encode(), b"e.db"]
# Files that stay open, and mappings that stay, from one cell to the next.
held = []


def existing(is_wanted):
    paths = [os.path.join(folder, name) for folder, folders, files in os.walk(b".") for name in folders + files]
    return random.choice(sorted(path for path in paths if is_wanted(path)) or [b"missing/missing"])


def any_path():
    return existing(lambda path: True)


def any_file():
    return existing(lambda path: os.path.isfile(path) and not os.path.islink(path))


def any_folder():
    return existing(lambda path: os.path.isdir(path) and not os.path.islink(path))


def new_path():
    return os.path.join(random.choice([b".", any_folder()]), random.choice(NAMES))


def some_bytes():
    return random.randbytes(random.choice([0, 1, 9, 5000]))


def write(path, mode):
    with open(path, mode) as file:
        file.seek(random.randrange(os.fstat(file.fileno()).st_size + 1))
        file.write(some_bytes())


def write_at_offset():
    with open(any_file(), "r+b") as file:
        size = os.fstat(file.fileno()).st_size
        os.pwrite(file.fileno(), some_bytes(), random.randrange(size + 1))
        if random.random() < 0.3:
            file.truncate(max(0, size + random.randrange(-9000, 9000)))


def replace_by_draft():
    target = any_file()
    write(b"draft", "wb")
    os.replace(b"draft", target)


def swap():
    one, other = any_path(), any_path()
    for old, new in ((one, b"aside"), (other, one), (b"aside", other)):
        os.rename(old, new)


def hold_mapping():
    with open(any_file(), "r+b") as file:
        held.append(mmap.mmap(file.fileno(), 0))


def use_held():
    thing = random.choice(held)
    if not isinstance(thing, mmap.mmap):
        thing.write(some_bytes())
    elif thing.size() >= len(thing):
        thing[random.randrange(len(thing))] = random.randrange(256)


CHANGES = [
    lambda: write(new_path(), "wb"),
    lambda: write(new_path(), "w+b"),
    lambda: write(any_file(), random.choice(["ab", "a+b", "r+b"])),
    write_at_offset,
    replace_by_draft,
    swap,
    lambda: os.truncate(any_file(), random.randrange(20)),
    lambda: os.mkdir(new_path(), random.choice([0o700, 0o755])),
    lambda: os.remove(any_path()),
    lambda: shutil.rmtree(any_folder()),
    lambda: os.rename(any_path(), new_path()),
    lambda: os.rename(any_path(), any_path()),
    lambda: os.link(any_file(), new_path()),
    lambda: os.symlink(random.choice([*NAMES, b"..", b"/etc/passwd"]), new_path()),
    lambda: os.chmod(any_file(), random.choice([0o444, 0o600, 0o644, 0o755])),
    lambda: os.chmod(any_folder(), random.choice([0o555, 0o700, 0o755])),
    lambda: shutil.copy2(any_file(), new_path()),
    lambda: held.append(open(any_file(), random.choice(["ab", "r+b", "wb"]))),
    hold_mapping,
    use_held,
    use_held,
    use_held,
    lambda: held.pop(random.randrange(len(held))).close(),
]


def change(seed, count):
    random.seed(seed)
    for _ in range(count):
        with suppress(OSError, ValueError, IndexError):
            random.choice(CHANGES)()
    # With this, no cell is one that changed nothing.
    os.mkdir(f"cell {seed}")
