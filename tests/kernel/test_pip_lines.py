from pathlib import Path
from unittest import mock

from rig import Case
from sandbook_kernel.packages import installer
from sandbook_kernel.packages.requirement_files import Wanted


def install(requirements, upgrade, constraints):
    if "absent" in requirements:
        raise installer.InstallError("no such package")
    return dict.fromkeys(requirements, "1")


@mock.patch.object(installer, "install", install)
class PipLines(Case):
    def test_the_rest_of_the_line_is_the_shells(self):
        self.check(
            {
                "!pip install -q a && echo $((6 * 7))": "42",
                "%pip install a>=2; echo next": "Installed: a>=2 1\nnext",
                "!pip install a > /dev/null 2>&1 && pip install b": "Installed: b 1",
                "!pip install a 2>&1 | tr a-z A-Z && echo next": "INSTALLED: A 1\nnext",
                "!pip install 'a; os_name == \"b\"' # c; echo d": 'Installed: a; os_name == "b" 1',
                "!pip install absent 2>/dev/null || echo instead": "instead",
                "!pip install a > log.txt\n!cat log.txt": "Installed: a 1",
                "lines = !pip install a\nlines": "['Installed: a 1']",
                "!pip list 2>/dev/null | wc -l | tr -d '0-9 '": "",
                "!pip list | grep -c no-such-package": "0\n[exit code 1]",
            }
        )

    def test_a_failure_stops_the_cell(self):
        self.assertIn("no such package", self.error("!pip install absent && echo next"))


class RequirementFiles(Case):
    def test_are_read_as_pip_reads_them(self):
        Path("more").mkdir()
        Path("all.txt").write_bytes(
            "# é \\\r\na==1 \\\r\n  --hash sha256:0 \\\r\n  # via b\r\n-rmore/b.txt".encode("utf-16")
        )
        Path("more/b.txt").write_bytes(b"# coding: latin-1\nb>=${LEAST}  # \xe9\n--constraint=c.txt\n")
        Path("more/c.txt").write_bytes("c<2\\".encode("utf-8-sig"))
        with mock.patch.dict("os.environ", LEAST="3"):
            wanted = Wanted(["d", "--requirement", "all.txt"])
        self.assertEqual((wanted.requirements, wanted.constraints), (["d", "a==1 --hash=sha256:0", "b>=3"], ["c<2"]))

    def test_an_option_or_a_url_is_refused_with_its_place(self):
        for line, words in {
            "--index-url https://me:token@a.example": "line 2: --index-url is not taken",
            "-e .": "line 2: -e is not taken",
            "a @ https://me:token@a.example/a.whl": "line 2: a URL or path is not taken",
            "-r https://a.example/more.txt": "line 2: a URL",
            "-r needs.txt": "needs.txt includes itself",
        }.items():
            Path("needs.txt").write_text(f"a\n{line}\n")
            traceback = self.error("%pip install -r needs.txt")
            self.assertIn(words, traceback)
            self.assertNotIn("token", traceback)
