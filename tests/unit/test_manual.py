"""The manual's links lead somewhere, and its commands are ones that liveprof takes."""

import re
import shlex
from pathlib import Path

import pytest

from liveprof.cli import make_parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SHELL_BLOCK = re.compile(r"```sh\n(.*?)```", re.DOTALL)
PLACEHOLDER = re.compile(r"\[|\$\(|\w\|\w|\b(PID|FILE)\b")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def commands_of(page):
    for line in "".join(SHELL_BLOCK.findall(page.read_text())).splitlines():
        found = re.search(r"(?:^|[ /])liveprof (.*?)(?: [#&<>|].*| &)?$", line)
        if found and not PLACEHOLDER.search(found[1]):
            yield found[1].strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        linked = page.parent / name if name else page
        if not linked.exists() or (anchor and anchor not in anchors_of(linked)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[0].read_text(), re.MULTILINE))
    assert listed == {str(page.relative_to(ROOT)) for page in PAGES[1:]}


def test_every_command_is_taken(capsys):
    parser, refused = make_parser(), []
    commands = {command for page in PAGES for command in commands_of(page)}
    for command in commands:
        try:
            parser.parse_args(shlex.split(command))
        except SystemExit:
            refused.append((command, capsys.readouterr().err.splitlines()[-1]))
    assert "attach 4182 --once" in commands
    assert refused == []
