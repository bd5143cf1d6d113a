from rig import Case

SOURCE = "from sandbook_kernel.api.saved_tools import source_of\nprint(source_of(top))"


class SavedTools(Case):
    def test_take_no_namesake_of_an_inner_variable(self):
        self.out("r = 'private'")
        for body in (
            "return sorted(rows, key=lambda r: r['n'])",
            "return [r for r in rows], list(r for r in rows)",
            "r = 1\n    return lambda: r",
            "def inner(r): return r",
            "class Row:\n        r = 1\n        s = r",
        ):
            with self.subTest(body):
                self.assertNotIn("private", self.out(f"def top(rows):\n    {body}\n{SOURCE}"))

    def test_take_a_variable_that_is_also_the_name_of_an_inner_one(self):
        for definition in ("def top(r=r): return r", "def top(): return [r for r in r]"):
            self.assertIn("r = 'needed'", self.out(f"r = 'needed'\n{definition}\n{SOURCE}"))

    def test_name_the_kernels_modules_as_stored_tools_do(self):
        stored = [
            "import sandbook_kernel.runtime as runtime",
            "from sandbook_kernel.runtime import call_tool as call_tool",
            "from sandbook_kernel.storage import save_memory as save_memory",
            "from sandbook_kernel.api import display as display",
        ]
        self.out("from mcp import runtime, save_memory, display\nfrom mcp.runtime import call_tool")
        source = self.out(f"def top(): return runtime, call_tool, save_memory, display\n{SOURCE}")
        self.assertEqual(source.splitlines()[:4], stored)
        self.assertEqual(self.out(f"loaded = {{}}\nexec({source!r}, loaded)\nloaded['top']() == top()"), "True")
