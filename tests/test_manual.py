"""The manual's commands and code run, and it names only what exists."""

import re
import runpy

import pytest

from snitch_backend.cli import COMMANDS
from tests.support.command import succeed
from tests.support.manual import PAGES, ROOT, blocks, commands, like_the_checkout, output_of

ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def shape(text):
    """What tuning leaves as it is: the wording, and results to three digits.

    `make docs` brings the figures and the rows of dispatches up to date.
    """
    lines = []
    for line in text.splitlines(keepends=True):
        if "=" in line:
            lines.append(re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.3g}", line))
        elif not line.startswith("dispatch_"):
            lines.append(re.sub(r"[ \d,.]*\d", " N", re.sub(" +", " ", line)))
    return "".join(lines)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_shows(page):
    scope = {"__name__": __name__}
    with like_the_checkout():
        for command, shown in commands(page):
            lines = shape(shown).splitlines(keepends=True)
            pattern = "".join("(?:.*\n)*" if s == "...\n" else re.escape(s) for s in lines)
            output = output_of(command)
            assert re.fullmatch(pattern, shape(output)), f"$ {command}\n{output}"
        for code in blocks(page, "python"):
            exec(code, scope)


@pytest.mark.parametrize("name", ["from_python", "conjugate_gradients"])
def test_a_python_example(name, capsys):
    runpy.run_path(str(ROOT / f"examples/{name}.py"))
    assert "cycles" in capsys.readouterr().out


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"opt"}))
def test_every_flag_is_documented(command):
    manual = (ROOT / "docs/cli.md").read_text()
    flags = set(re.findall(r"--[a-z-]+[a-z]", succeed(command, "--help").output))
    assert not {flag for flag in flags - {"--help"} if flag not in manual}


def test_the_readme_lists_every_page():
    readme = ALL_PAGES[0].read_text()
    assert not [page.name for page in ALL_PAGES[1:] if f"](docs/{page.name})" not in readme]


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for path in re.findall(r"`((?:isa|sim|lowering|snitch_backend|tests|scripts)/[\w/.]*)`", text):
        assert (ROOT / path).exists(), path
