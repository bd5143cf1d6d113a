"""Compares an exported session with what ipykernel gives for the same cells: `compare.py SESSION.ipynb`.

What may differ: the two streams are one, spaces at the ends of lines, durations, and which form of an output is kept.
"""

import difflib
import re
import sys

import nbformat
from nbclient import NotebookClient

TEXT_FORMS = ("text/markdown", "text/plain", "application/json", "text/latex", "text/html", "image/svg+xml")
DURATION = r"[\d.]+ [nμµm]?s\b"
COLOUR = r"\x1b\[[\d;]*m"


def text_of(output):
    if output.output_type == "stream":
        return output.text
    if output.output_type == "error":
        return f"\n[{output.ename}]\n"
    if "image/png" in output.data:
        return "\n[image]\n"
    forms = [str(output.data[form]).replace("'", '"') for form in TEXT_FORMS if form in output.data]
    telling = [form for form in forms if not re.fullmatch(r"<IPython\S+( object| at \w+)>", form)]
    marks = "[as Markdown]\n" if "text/markdown" in output.data else ""
    return f"\n{(telling or forms)[0]}\n{marks}"


def lines_of(cell):
    text = re.sub(COLOUR, "", "".join(map(text_of, cell.outputs)))
    return [re.sub(DURATION, "TIME", line.rstrip()) for line in text.splitlines() if line.strip()]


ours = nbformat.read(sys.argv[1], as_version=4)
nbformat.validate(ours)
theirs = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell.source) for cell in ours.cells])
NotebookClient(theirs, kernel_name="python3", allow_errors=True).execute()
differing = [(own, other) for own, other in zip(ours.cells, theirs.cells) if lines_of(own) != lines_of(other)]
for own, other in differing:
    print(own.source, *difflib.unified_diff(lines_of(other), lines_of(own), "ipykernel", "sandbook"), "", sep="\n")
print(f"{len(ours.cells) - len(differing)} of {len(ours.cells)} cells agree")
sys.exit(bool(differing))
