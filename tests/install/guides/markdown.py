"""Reads the pages of the manual.

markdown.py blocks PAGE FOLDER   writes each ```sh block of PAGE to a file that is named after its section
markdown.py links PAGE...        fails if a relative link leads nowhere
"""

import re
import sys
from collections import Counter
from pathlib import Path

PART = re.compile(r"^ *```(?P<info>[^\n]*)\n(?P<code>.*?)^ *```$|^#+ (?P<heading>[^\n]+)", re.M | re.S)


def anchor(heading):
    """The name by which a link refers to a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def write_blocks(page, folder):
    section, counts = "", Counter()
    for part in PART.finditer(page.read_text()):
        if part["heading"]:
            section = anchor(part["heading"])
        elif part["info"] == "sh":
            counts[section] += 1
            name = section if counts[section] == 1 else f"{section}.{counts[section]}"
            (folder / name).write_text(part["code"])
        elif reason := re.fullmatch(r"sh not-run: (.+)", part["info"]):
            print(f"NOT RUN {page.stem}#{section}: {reason[1]}")
        elif re.match(r"sh\b|shell|bash|console", part["info"]):
            sys.exit(f"{page}#{section}: mark commands as 'sh', or as 'sh not-run: REASON'")


def broken_links(page):
    for link in re.findall(r"\]\(([^):]+)\)", PART.sub("", page.read_text())):
        path, _, section = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{page}: {link}: there is no such file"
        elif section:
            headings = [part["heading"] for part in PART.finditer(target.read_text()) if part["heading"]]
            if section not in map(anchor, headings):
                yield f"{page}: {link}: there is no such heading"


if __name__ == "__main__":
    paths = [Path(argument) for argument in sys.argv[2:]]
    if sys.argv[1] == "blocks":
        write_blocks(*paths)
    else:
        sys.exit("\n".join(problem for path in paths for problem in broken_links(path)) or None)
