"""The kernel's parsers on random input, from fixed seeds."""

import ast
import itertools
import random
import unittest

import rig  # noqa: F401
from sandbook_kernel.compiler import dialect
from sandbook_kernel.magics import ipython
from sandbook_kernel.magics.commands import BUILTIN
from sandbook_kernel.transport import wire

SEEDS = range(300)
# Each as it is written, and as the Python that it means.
STATEMENTS = [
    *(
        (text, text)
        for text in [
            "x = 1",
            "x = (7\n%4\n!= 1)",
            "x = 7 \\\n%4",
            "x = [  # ] it's\n'[', 2]",
            "x = '''\n!a\n%b \\'''\n```\nc?\n# %%\n'''",
            'x = "(" # """',
            "pip = install = 2",
        ]
    ),
    ("!echo 'a (", f"{BUILTIN}('!', \"echo 'a (\")"),
    ("!echo a \\\nb", f"{BUILTIN}('!', 'echo a  b')\n"),
    ("a, b = !ls", f"a, b = {BUILTIN}('!!', 'ls')"),
    ("%env A=b", f"{BUILTIN}('%env', 'A=b')"),
    ("pip install a", f"{BUILTIN}('%pip', 'install a')"),
    ("x.y??", f"{ipython.BUILTIN}().run_line_magic('pinfo2', 'x.y')"),
    ("x = %pwd", f"x = {ipython.BUILTIN}().run_line_magic('pwd', '')"),
]
FRAGMENTS = [*"\n\n\n \t!%?#'\"\\([{)]}=`é", "'''", "```", "# %%", "%%bash", "%%time", "%time ", "pip install ", "x"]


class Frames(unittest.TestCase):
    def test_each_comes_out_once_its_last_byte_is_in(self):
        for seed in SEEDS:
            chance = random.Random(seed)
            frames = [
                (chance.getrandbits(8), chance.getrandbits(64), chance.randbytes(chance.choice([0, 1, 13, 300])))
                for _ in range(chance.randint(1, 8))
            ]
            encoded = [len(data).to_bytes(4, "big") + bytes([k]) + n.to_bytes(8, "big") + data for k, n, data in frames]
            self.assertEqual([wire.frame(*frame) for frame in frames], encoded)
            stream = b"".join(encoded)
            ends = list(itertools.accumulate(map(len, encoded)))
            # A read that is exactly one frame takes a path of its own.
            cuts = chance.sample(ends, chance.randint(0, len(ends)))
            cuts += chance.choices(range(1, len(stream)), k=chance.choice([0, 2, 50]))
            decoder = wire.Decoder()
            decoded = []
            start = 0
            for cut in sorted({*cuts, len(stream)}):
                decoded += decoder.feed(stream[start:cut])
                start = cut
                self.assertEqual(decoded, frames[: sum(end <= cut for end in ends)], f"seed {seed}")
                self.assertEqual(decoder.is_between_frames(), cut in ends, f"seed {seed}")


class Dialect(unittest.TestCase):
    def test_a_cell_means_what_its_statements_do_each_at_its_own_line(self):
        for seed in SEEDS:
            written, python = random_cell(random.Random(seed))
            (section,) = dialect.translate(written, "<cell>")
            self.assertEqual(statements_of(section.python()), statements_of(python), written)

    def test_any_text_keeps_its_lines_or_is_a_syntax_error(self):
        translated = 0
        for seed in range(2000):
            chance = random.Random(seed)
            text = "".join(chance.choices(FRAGMENTS, k=chance.randint(1, 15))) + "\n"
            try:
                sections = dialect.translate(text, "<cell>")
            except SyntaxError:
                continue
            translated += 1
            self.assertEqual("".join(section.written() for section in sections).count("\n"), text.count("\n"), text)
            self.assertEqual(sections[-1].python().count("\n"), text.count("\n"), text)
        self.assertGreater(translated, 1000)


def random_cell(chance):
    """A cell with magics, blocks, a margin and perhaps a fence, and the same as plain Python."""
    margin = chance.choice(["", "  ", "\t"])
    is_fenced = chance.random() < 0.5
    pairs = [("```python", "")] if is_fenced else []
    for written, python in chance.choices(STATEMENTS, k=chance.randint(1, 6)):
        if chance.random() < 0.3:
            pairs.append((chance.choice(["", "# it's (", "   # !a"]), ""))
        indent = chance.choice(["", "    "])
        if indent:
            pairs.append((margin + "if x:", "if x:"))
        pairs.append((margin + indent + written, indent + python))
    if is_fenced:
        pairs.append(("```", ""))
    return ["\n".join(lines) for lines in zip(*pairs)]


def statements_of(python):
    tree = ast.parse(python)
    return [(node.lineno, ast.dump(node)) for node in ast.walk(tree) if isinstance(node, ast.stmt)]
