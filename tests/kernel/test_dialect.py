import os
from pathlib import Path

from rig import Case


class Shapes(Case):
    def test_fences(self):
        fenced = ["```python\n6 * 7\n```", "\n```\n6 * 7\n```\n\n", "````py\r\n6 * 7\r\n````", "~~~\n6 * 7\n~~~"]
        fenced += ["```python\n6 * 7", "  ```python\n  6 * 7\n  ```", "```6 * 7```", "`6 * 7`"]
        fenced += ["```python\nx = 6\n```\n```python\nx * 7\n```", "```\n%%bash\necho 42\n```"]
        self.check(dict.fromkeys(fenced, "42"))

    def test_a_common_indent(self):
        self.check(
            {
                "# note\n    if 1:\n        x = 6\n# note\n    x * 7": "42",
                "\tx = 6\n\n\t!echo {x}": "6",
                "  '''a\n    b\n  c'''": r"'a\n  b\nc'",
                "  '''a\n    b\nc'''": r"'a\n    b\nc'",
            }
        )
        self.assertIn("IndentationError", self.error("  x = 1\ny = 2"))

    def test_strings_and_continued_lines_are_left_alone(self):
        self.check(
            {
                "%matplotlib inline\nprint('''\n!a\n%b \\'''\n```\nc?\n# %%\n''')": "!a\n%b '''\n```\nc?\n# %%",
                "%matplotlib inline\n(7  # (\n%4\n!= 1), 7 \\\n%4": "(True, 3)",
            }
        )

    def test_a_semicolon_hides_the_value_and_a_comment_does_not(self):
        self.check({"1  # a;": "1", "1;  # a": "", "'é' ;\n# a": "", "1\n# a;": "1", "';'": "';'", "0; (\n1)": "1"})

    def test_declarations_may_come_late_as_in_ipython(self):
        self.check(
            {
                "'doc'\nx = 1\nfrom __future__ import division\nx / 2, __doc__": "(0.5, 'doc')",
                "x = 3\nglobal x\nif x:\n  global x\ndef f():\n  global x\n  x += 1\nf()\nx": "4",
            }
        )
        self.assertIn("Wall time", self.out("%%time\nx = 2\nfrom __future__ import division"))

    def test_return(self):
        self.check(
            {
                "x = 1\nreturn x + 1\nx = 5": "2",
                "x": "1",
                "return": "",
                "if x == 0: return 1\n2": "2",
                "for i in range(3):\n    while True:\n        if i: return i\n        break\nprint('no')": "1",
                "for i in []: pass\nelse: return 3\nprint('no')": "3",
                "try: return await mcp_s.give(4)\nexcept: print('no')\nfinally: print('tidy')": "tidy\n4",
                "from __future__ import division\nfrom math import *\nreturn floor(5.5)": "5",
                "class C:\n  def __enter__(s): pass\n  def __exit__(s, *e): print(e[0])\nwith C(): return 6": "None\n6",
            }
        )
        self.assertIn("'continue' outside loop", self.error("if x: continue\nreturn 1"))
        self.assertIn("'return' outside function", self.error("class C: return 1"))

    def test_tracebacks_keep_their_lines(self):
        code = (
            "```python\n  !true \\\n  && true\n  %time x = 1\n  def half(n):\n      return n / 0\n  %time half(x)\n```"
        )
        self.assertRegex(self.error(code), r"line 7, in <module>\n +%time half\(x\)\n.*line 6, in half\n +return n / 0")
        self.assertRegex(self.error("x = 1\n%cd /no/such"), r"line 2, in <module>\n +%cd /no/such\nFileNotFound")
        self.assertRegex(self.error("!true\n\nx = = 1"), r"line 3\n +x = = 1")
        self.assertRegex(self.error("%%time\n1 / 0"), r"line 2, in <module>\n +1 / 0")

    def test_a_script_of_cells(self):
        cells = [
            "```python\nx = await mcp_s.give(1)\nreturn x\n```",
            "%%writefile note.txt\nit's",
            "    y = asyncio.run(asyncio.sleep(0, 2))",
            "from __future__ import division\nz = '''\n# %%\n'''",
            "%%bash\ncat note.txt",
            "x + y",
        ]
        script = "\n".join(f"# %% [{number}] agent\n{cell}\n" for number, cell in enumerate(cells))
        self.assertEqual(self.out(script), "Writing note.txt\nit's\n3")
        self.assertRegex(self.error(script + "# %%\n1 / 0"), rf"line {script.count(chr(10)) + 2}, in <module>\n +1 / 0")

    def test_a_long_chain(self):
        self.assertEqual(self.out("await mcp_s.give(0)" + " + 1" * 700), "700")

    def test_names(self):
        self.assertEqual(self.out("runtime = display = 1\nawait asyncio.gather(mcp_s.give(2))"), "[2]")
        self.assertEqual(self.out("display(runtime.MCPError.__name__, runtime.real, display)"), "MCPError\n1\n1")
        self.assertEqual(self.out("def display(x): return x + 1\ndisplay(1)"), "2")
        self.assertEqual(self.out("from mcp import runtime, display\ndisplay(runtime.MCPError.__name__)"), "MCPError")


class Magics(Case):
    def test_shell(self):
        self.check(
            {
                "for n in range(2):\n    !echo {n + 1} $n '$n' $$PWD | cut -d/ -f1": "1 0 $n \n2 1 $n ",
                "def f(a):\n    b = !echo $a; echo two >&2\n    return b\nf('one')": "['one', 'two']",
                "a, b = !printf 'x y\\nz'\nb": "'z'",
                "x = !printf 'a b\\nc d'\nx.s, x.n": r"('a b c d', 'a b\nc d')",
                "import types\nn, o = 7, types.SimpleNamespace(a=1)\n!echo $o.a.csv $n.csv": "1.csv 7.csv",
                "!echo a b | awk '{print $2}' | awk '{print}'": "b",
                "!A=1; echo ${A} $A '{\"k\": 1}' '{{n}}' 'x{2}' {6 * 7}": '1 1 {"k": 1} {n} x{2} 42',
                "!exit 3\n_exit_code": "[exit code 3]\n3",
                "!!echo a": "['a']",
            }
        )

    def test_bash(self):
        self.assertEqual(self.out("%%bash -s {1 + 1} 'b c'\ncat\n[[ $1 ]] && echo \"$1 {x} $2\""), "2 {x} b c")
        self.assertIn("non-zero exit status 4", self.error("%%bash\nexit 4"))

    def test_writefile(self):
        self.assertEqual(self.out("%%writefile 'a b.py'\n  é {x}\n\n# %%\n!y"), "Writing a b.py")
        self.assertEqual(self.out("%%writefile -a 'a b.py'\nz\n"), "Appending to a b.py")
        self.assertEqual(Path("a b.py").read_text(encoding="utf-8"), "  é {x}\n\n# %%\n!y\nz\n")
        self.assertIn("one file name", self.error("%%writefile a b\nz"))

    def test_time(self):
        timing = r"CPU times: user .*\nWall time: [\d.]+ \w+"
        for code in ("%time 6 * 7", "x = %time await mcp_s.give(\n42)\nx", "%%time\nx = 6\nx * 7", "%time x = 42; x"):
            self.assertRegex(self.out(code), rf"\A{timing}\n42\Z")
        self.assertRegex(self.out("for _ in 'ab':\n    %time for c in 'a': pass"), rf"\A{timing}\n{timing}\Z")

    def test_cd_and_env(self):
        here = os.getcwd()
        os.mkdir("a b")
        self.check(
            {
                "folder = 'a b'\n%cd {folder}\n%cd -": f"{here}/a b\n{here}",
                "%env A=b c\n%env D $folder\n!echo $A $D\nx = %env\nprint(x['A'])\n%env D": (
                    "env: A=b c\nenv: D=a b\nb c a b\nb c\n'a b'"
                ),
            }
        )

    def test_a_line_of_its_own_needs_no_mark(self):
        here = os.getcwd()
        self.check({"cd .": here, "cd = 4": "", "cd -1": "3"})
        for code in ("rm * 2", "env", "cat"):
            self.assertIn("NameError", self.error(code))

    def test_a_magic_out_of_place_is_named_before_anything_runs(self):
        for code, words in {
            "%resume": "%resume must be the first line",
            "%%bash\nls": "%%bash must be the first line",
        }.items():
            text, traceback = self.execute("print('ran')\n" + code)
            self.assertEqual(text, "")
            self.assertIn("line 2", traceback)
            self.assertIn(words, traceback)

    def test_only_small_values_are_kept_as_outputs(self):
        self.out("[1]")
        self.out("object()")
        self.assertEqual(self.out("type(_).__name__, __, len(In) - 2 in Out"), "('object', [1], False)")
        self.assertIn("NameError", self.error("__"))
