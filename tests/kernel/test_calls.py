import os
import sys
import textwrap
import unittest
from pathlib import Path
from unittest import mock

from rig import Case

AWAITS = "await mcp_s.give(0)\n"
USES = {
    "text in {'open'}": "True",
    "text in 'reopened'": "True",
    "{'open': 1}[text]": "1",
    "'-'.join([text, 'x'])": "'open-x'",
    "'-'.join(item for item in (text, text))": "'open-open'",
    "'%s!' % text, f'{text:>5}'": "('open!', ' open')",
    "type(row) is dict, isinstance(text, str), nothing is None": "(True, True, True)",
    "json.dumps({text: [row]})": """'{"open": [{"n": 1}]}'""",
    "{**row}, dict(**row), [*text]": "({'n': 1}, {'n': 1}, ['o', 'p', 'e', 'n'])",
    "re.findall('e.', text), os.path.join('a', text)": "(['en'], 'a/open')",
    "sorted([text, 'a']), 'a' < text, hash(text) == hash('open')": "(['a', 'open'], True, True)",
    "kind(row), kind([row][0]), kind({'a': row}['a'])": "('dict', 'dict', 'dict')",
}


class RealValues(Case):
    def setUp(self):
        super().setUp()
        self.out("import json, os, re\ndef kind(value): return type(value).__name__")

    def check_uses(self, template):
        made = "text, row, nothing = mcp_s.give('open'), mcp_s.give({'n': 1}), mcp_s.give(None)"
        self.check({template.format(made=made, use=use): value for use, value in USES.items()})

    def test_in_a_cell_that_awaits_something_else(self):
        self.check_uses(AWAITS + "{made}\n{use}")

    def test_in_a_coroutine(self):
        self.check_uses("async def main():\n    {made}\n    return {use}\nasyncio.run(main())")

    def test_before_it_is_awaited(self):
        self.check_uses("{made}\nresult = {use}\nawait asyncio.gather(text, row, nothing)\nresult")

    def test_after_it_was_awaited(self):
        self.check_uses("{made}\nawait text, await row, await nothing\n{use}")

    @unittest.skipIf(sys.version_info < (3, 10), "it needs match")
    def test_match(self):
        code = "w = {'a': mcp_s.give({'n': 1})}\nmatch w:\n    case {'a': dict({'n': n})}: print(n)\n"
        self.check({code + AWAITS: "1\n0", code + "await w['a'];": "1"})

    def test_in_containers_that_are_gathered_later(self):
        code = "rows = {'a': [('x', mcp_s.give('y'))]}\nprint(kind(rows['a'][0][1]), repr(rows))\nawait rows['a'][0][1]"
        self.assertEqual(self.out(code), "str {'a': [('x', 'y')]}\n'y'")

    def test_what_is_handed_on_or_given_back(self):
        self.out("async def kind_of(x): return kind(x)\nasync def fetch(): return mcp_s.give('a')")
        self.check(
            {
                "await kind_of(mcp_s.give('a'))": "'str'",
                "await asyncio.gather(kind_of(mcp_s.give('a')))": "['str']",
                "await asyncio.to_thread(kind, mcp_s.give('a'))": "'str'",
                "kind(await fetch())": "'str'",
                "kind((await [mcp_s.give('a')])[0])": "'str'",
                AWAITS + "sorted('ab', key=lambda x: mcp_s.give(x == 'a'))": "['b', 'a']",
                "import functools\n@functools.cache\ndef h(): return mcp_s.give(1)\nawait h(), kind(h())": "(1, 'int')",
            }
        )

    def test_whatever_a_callee_is_named(self):
        self.out("prices = {'a': 1}\nclass Pool:\n    async def get(self, job): return await job")
        self.check(
            {
                "await prices.get(mcp_s.give('a'))": "1",
                "gather = prices.get\nkey = mcp_s.give('a')\ngather(key), gather(mcp_s.give('a'))": "(1, 1)",
            }
        )

    def test_when_a_cell_has_taken_a_built_in_name(self):
        self.out("def list(items): return [kind(items[0])]")
        self.assertEqual(self.out("await asyncio.gather(*list([mcp_s.give(1)]))"), "['int']")
        code = "def len(items): print(kind(items[0]))\nc = [mcp_s.give(1)]\nlen(c)\nawait asyncio.gather(*c);"
        self.assertEqual(self.out(code), "int")

    def test_of_a_call_that_a_task_finishes_after_its_cell(self):
        self.out("call = mcp_s.late(1, 0.05)\ntask = asyncio.create_task(call)")
        self.assertEqual(self.out("call in {1}"), "True")
        self.assertEqual(self.out("await task"), "1")

    def test_for_code_that_reaches_a_variable_another_way(self):
        self.out("def first(): print(kind(early[0]))\nkept = []")
        gather = "\nawait asyncio.gather(*{});".format
        ways = [
            "early = [mcp_s.give('a')]\nfirst()" + gather("early"),
            "calls = []\nalias = calls\ncalls.append(mcp_s.give('a'))\nprint(kind(alias[0]))" + gather("calls"),
            "calls = kept\ncalls.append(mcp_s.give('a'))\nprint(kind(kept[0]))" + gather("calls"),
            "calls = [mcp_s.give('a')]\nprint(kind(globals()['calls'][0]))" + gather("calls"),
            "call = mcp_s.give('a')\nprint((lambda call=call: kind(call))())" + gather("[call]"),
            "calls = (mcp_s.give(x) for x in 'ab')\nprint(kind(next(calls)))" + gather("calls"),
        ]
        self.check(dict.fromkeys(ways, "str"))

    def test_in_a_coroutine_of_a_library(self):
        library = "async def look_up(tool): return {'a': 1}.get(tool('a')), await tool('b')"
        self.assertEqual(self.out(f"exec({library!r})\nawait look_up(mcp_s.give)"), "(1, 'b')")

    def test_later_cells_get_values(self):
        self.out("one, named = mcp_s.give(1), {'a': mcp_s.give('b')}\nawait asyncio.gather(one, *named.values())")
        self.assertEqual(self.out("kind(one), kind(named['a'])"), "('int', 'str')")


class Overlap(Case):
    def setUp(self):
        super().setUp()
        self.out("""
            import functools
            from mcp.servers.s import meet
            def helper(n): return mcp_s.meet(2, n)
            def outer(n): return helper(n)
            def imported(n): return meet(2, n)
            async def forgetful(n): return mcp_s.meet(2, n)
            async def run_all(calls): return await asyncio.gather(*calls)
            async def both(function): return await asyncio.gather(function(0), function(1))
            class Client:
                def fetch(self, n): return getattr(mcp_s, 'meet')(2, n)
                async def all(self, *calls): return await asyncio.gather(*calls)
            client = Client()
            async def limited(call):
                async with asyncio.Semaphore(): return await call
        """)

    def test_however_the_calls_are_made(self):
        makers = ["mcp_s.meet(2, n)", "mcp_servers['s']['meet'](2, n)"]
        makers += ["helper(n)", "outer(n)", "imported(n)", "forgetful(n)", "Client().fetch(n)"]
        makers += ["functools.partial(mcp_s.meet, 2)(n)", "asyncio.wait_for(helper(n), 30)"]
        self.check({f"await asyncio.gather(*({maker} for n in range(2)))": "[0, 1]" for maker in makers})

    def test_however_they_reach_the_await(self):
        ways = [
            "a, b = helper(0), helper(1)\nawait asyncio.gather(a, b)",
            "calls = (helper(n) for n in range(2))\nawait asyncio.gather(*calls)",
            "calls = list(map(helper, range(2)))\nawait asyncio.gather(*calls)",
            "calls = []\nfor n in range(2):\n    c = helper(n)\n    calls.append(c)\nawait asyncio.gather(*calls)",
            "if helper: a = [helper(0)]\nelse: a = []\nb = [helper(1)]\nawait asyncio.gather(*(a + b))",
            "from asyncio import gather as every\ncalls = [helper(0), helper(1)]\nawait every(*calls)",
            "await asyncio.gather(*(limited(helper(n)) for n in range(2)))",
            "await client.all(helper(0), helper(1))",
            "async def main():\n    c = [helper(0), helper(1)]\n    return await run_all(calls=c)\nawait main()",
            "calls = []\nfor n in range(2):\n    if not calls or len(calls) < 2: calls.append(helper(n))\n"
            "await asyncio.gather(*calls[:5])",
            "calls = [helper(0)]\ncalls += [helper(1)]\nawait asyncio.gather(*calls)",
            "calls = {}\nfor n in range(2): calls[n] = helper(n)\nawait asyncio.gather(*calls.values())",
            "calls = {n: helper(n) for n in range(2)}\n[*dict(zip(calls, await asyncio.gather(*calls.values())))]",
            "pairs = [(n, helper(n)) for n in range(2)]\nawait asyncio.gather(*[call for _, call in pairs])",
            "await asyncio.gather(*map(helper, range(2)))",
            "await run_all([helper(0), helper(1)])",
            "await both(lambda n: mcp_s.meet(2, n))",
            "calls = [helper(0), helper(1)]\nasyncio.run(run_all(calls))",
            "asyncio.gather(helper(0), helper(1))",
            "sorted([await call for call in asyncio.as_completed([helper(0), helper(1)])])",
            "done, _ = await asyncio.wait({helper(0), helper(1)})\nsorted(task.result() for task in done)",
            "tasks = [asyncio.create_task(helper(n)) for n in range(2)]\nawait asyncio.gather(*tasks)",
        ]
        self.check(dict.fromkeys(ways, "[0, 1]"))

    def test_a_coroutine_from_a_module_can_await_a_call(self):
        module = "async def fetch(n): return await mcp_s.meet(2, n)"
        self.out(f"exec(compile({module!r}, 'module.py', 'exec'))")
        self.assertEqual(self.out("await both(fetch)"), "[0, 1]")

    def test_a_module_of_the_users_is_treated_like_a_cell(self):
        Path("jobs.py").write_text(
            "import asyncio\n"
            "async def run():\n"
            "    calls = [mcp_s.meet(2, n) for n in range(2)]\n"
            "    return {'a': 1}.get(mcp_s.give('a')), await asyncio.gather(*calls)\n"
        )
        with mock.patch.object(sys, "path", [os.getcwd(), *sys.path]):
            self.assertEqual(self.out("import jobs\nawait jobs.run()"), "(1, [0, 1])")

    def test_a_timeout_reaches_calls_in_a_variable(self):
        code = "calls = [mcp_s.late(1, 5)]\nawait asyncio.wait_for(asyncio.gather(*calls), 0.01)"
        self.assertIn("TimeoutError", self.error(code))

    @unittest.skipIf(sys.version_info < (3, 11), "it needs TaskGroup")
    def test_a_task_group(self):
        group = "async with asyncio.TaskGroup() as group:\n    tasks = {}\n[task.result() for task in tasks]"
        direct = group.format("[group.create_task(helper(n)) for n in range(2)]")
        kept = "calls = [helper(0), helper(1)]\n" + group.format("[group.create_task(call) for call in calls]")
        self.check(dict.fromkeys([direct, kept], "[0, 1]"))


class Order(Case):
    def test_calls_overlap_only_where_the_code_asks(self):
        self.out("async def second(first, job): return await job\ndef gather(*values): pass")
        for code in (
            "mcp_s.late(1)\nawait mcp_s.late(2)",
            "async def main():\n    mcp_s.late(1)\n    await mcp_s.late(2)\nasyncio.run(main())",
            "a = mcp_s.late(1)\nb = mcp_s.late(2)\nawait a, await b",
            "a = mcp_s.late(1)\nb = mcp_s.late(2)\nawait asyncio.gather(mcp_s.give(a), mcp_s.give(b))",
            "a = mcp_s.late(1)\nmcp_s.late(2)\na = mcp_s.give(3)\nawait asyncio.gather(a)",
            "a = mcp_s.late(1)\nawait second(a, mcp_s.late(2))",
            "gather(mcp_s.late(1), mcp_s.late(2))",
            "asyncio.gather(mcp_s.late(1))\nmcp_s.late(2)",
            "await asyncio.gather(runtime.allow('files'), mcp_s.late(2))",
        ):
            with self.subTest(code):
                self.host.overtaken = 0
                self.out(code)
                self.assertEqual(self.host.overtaken, 0)


class Errors(Case):
    def test_come_where_the_call_is(self):
        for call in ("x = mcp_s.fail()", "mcp_s.fail()"):
            code = f"{AWAITS}try:\n    {call}\nexcept runtime.MCPError as error:\n    print(error)"
            self.assertEqual(self.out(code), "it failed")

    def test_stay_with_gather(self):
        code = textwrap.dedent("""
            pairs = [('a', mcp_s.fail()), ('b', mcp_s.give(1))]
            names = [name for name, _ in sorted(pairs)]
            results = await asyncio.gather(*(call for _, call in pairs), return_exceptions=True)
            names, results
        """)
        self.assertEqual(self.out(code), "(['a', 'b'], [MCPError('it failed'), 1])")

    def test_come_at_the_await_of_a_variable(self):
        code = "job = mcp_s.fail()\ntry:\n    await job\nexcept runtime.MCPError as error:\n    print(error)"
        self.assertEqual(self.out(code), "it failed")

    def test_of_a_dropped_call_stop_the_cell(self):
        text, traceback = self.execute(AWAITS + "mcp_s.fail()\nprint('went on')")
        self.assertEqual(text, "")
        self.assertIn("it failed", traceback)

    def test_of_a_call_whose_gather_was_skipped_are_reported_at_the_end(self):
        traceback = self.error(AWAITS + "job = mcp_s.fail()\nif not mcp_s: await asyncio.gather(job)")
        self.assertRegex(traceback, r"never awaited.*\n.*line 2\n +job = mcp_s.fail\(\)\n.*it failed")

    def test_json_in_a_string_is_pointed_out(self):
        self.assertIn("give gave a str that holds JSON", self.error("tree = mcp_s.give('[{}]')\ntree['name']"))
        self.assertIn("json.loads(tree)", self.error("[entry.get('name') for entry in tree]"))
        self.assertNotIn("JSON", self.error("'words'['name']"))


class EventLoop(Case):
    def test_a_cell_without_await_has_it_too(self):
        self.out(
            "loop = asyncio.get_running_loop()\nfuture = loop.create_future()\nloop.call_soon(future.set_result, 1)"
        )
        self.out("made = [make(asyncio.sleep(0, 2)) for make in (asyncio.create_task, asyncio.ensure_future)]")
        self.check(
            {
                "asyncio.all_tasks() >= set(made)": "True",
                "await asyncio.gather(future, *made), asyncio.get_running_loop() is loop": "([1, 2, 2], True)",
                "async def own(): return asyncio.get_running_loop()\nasyncio.run(own()) is loop": "False",
                "loop.run_until_complete(own()) is loop": "True",
            }
        )

    def test_another_thread_has_none(self):
        ask = "concurrent.futures.ThreadPoolExecutor().submit(asyncio.get_running_loop).result()"
        self.assertIn("no running event loop", self.error(f"import concurrent.futures\n{ask}"))


class Results(Case):
    def test_a_note_is_given_once_in_a_cell(self):
        code = "for _ in range(3): mcp_s.plain({'noted': ['mind this', {'value': 1}]})"
        self.assertEqual([self.out(code), self.out(code)], ["[mind this]"] * 2)

    def test_json_with_nan(self):
        self.assertEqual(self.out("mcp_s.plain({'lenient_json': '[NaN]'})"), "[nan]")

    def test_common_values_become_json(self):
        code = "import datetime, pathlib\nmcp_s.give([datetime.date(2020, 1, 2), pathlib.Path('a'), {1}, range(2)])"
        self.assertEqual(self.out(code), "['2020-01-02', 'a', [1], [0, 1]]")
        self.assertIn("base64", self.error("mcp_s.give(b'')"))
