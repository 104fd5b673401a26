"""The manual's examples run, and print what it says they print."""

import re
import runpy
import shlex

import pytest
from helpers import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=page.name)
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code):
    assert "assert" in code, "an example should check its own result"
    exec(code, {})


@pytest.mark.parametrize("session", blocks("console"))
def test_console_examples_print_what_is_shown(session, cli, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    command, _, shown = session.partition("\n")
    printed = cli(*shlex.split(command.removeprefix("$ abreast ")))[1]
    triton_counts = re.compile(r"^  triton[ \d,]+$", re.MULTILINE)  # vary with its version
    assert triton_counts.sub("", printed) == triton_counts.sub("", shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_published_figures_are_those_of_the_result_files():
    publish = runpy.run_path(str(CHECKOUT / "docs" / "results" / "publish.py"))
    for page in publish["PAGES"]:
        assert "<!-- means -->" in page.read_text()
        assert publish["refreshed"](page) == page.read_text()
