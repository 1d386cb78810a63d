"""What the manual names exists: pages, commands, options, routes, targets and files."""

import re
from importlib.util import find_spec

import pytest

from docs.command_line import every_command, find, options_of
from docs.departures import NOT_RUN, reason_not_to_run
from docs.manual import PAGES, ROOT, all_blocks, code_spans
from support.cloud_app import CloudApp

each_page = pytest.mark.parametrize("page", PAGES)
# Of other programs, and the placeholder for any option.
FOREIGN_OPTIONS = {"--cacert", "--fixture", "--option"}


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shape(route):
    return re.sub(r"\{[^}]+\}|\b[A-Z]+\b", "*", route)


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    with CloudApp(tmp_path_factory.mktemp("cloud")) as cloud_app:
        paths = cloud_app.admin.get("/openapi.json").json()["paths"]
    return {shape(path): set(map(str.upper, methods)) for path, methods in paths.items()}


def test_the_readme_lists_every_page():
    listed = re.findall(r"docs/([\w-]+)\.md", PAGES["README"].read_text())
    assert set(PAGES) == {"README", *listed}


@each_page
def test_links_lead_somewhere(page):
    file = PAGES[page]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text()):
        target = file.parent / path if path else file
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_commands_and_options_in_the_text_exist(page):
    anywhere = FOREIGN_OPTIONS.union(*(options_of(command) for _, command in every_command()))
    for span in code_spans(page):
        options = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", span))
        if called := re.search(r"(?:^|^sudo .*?)sixc ([a-zT].*)", span):
            command, _ = find(called[1].replace("TIER", "device").split())
            assert options <= options_of(command), span
        elif span.startswith("--"):
            assert options <= anywhere, span


@each_page
def test_routes_in_the_text_exist(page, routes):
    for span in code_spans(page):
        if route := re.match(r"(?:([A-Z]+) )?(/api/[^?\s]+)", span):
            assert shape(route[2]) in routes, span
            assert not route[1] or route[1] in routes[shape(route[2])], span


@each_page
def test_targets_benchmarks_and_source_files_in_the_text_exist(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for span in code_spans(page):
        if target := re.match(r"make (\S+)", span):
            assert target[1] in targets, span
        if module := re.search(r"python -m (bench\.[a-z_.]+)", span):
            assert find_spec(module[1]), span
        if re.fullmatch(r"(bench|cli|cloud|core|device|gateway|models|renode|tests)/[\w./-]*", span):
            assert (ROOT / span).exists(), span


def test_no_block_escapes_the_tests():
    for block in all_blocks():
        checked = block.language in ("sh", "python", "sql", "toml") or reason_not_to_run(block.text)
        is_output = block.language == "text" and not re.search(r"^(sixc |\[\w+\.)", block.text, re.MULTILINE)
        assert checked or is_output, f"{block} needs a language that is run, or a reason in departures.py"


def test_every_reason_not_to_run_is_still_needed():
    texts = [text for block in all_blocks() for text in (block.text, *block.commands())]
    assert [pattern for pattern in NOT_RUN if not any(re.search(pattern, text) for text in texts)] == []


def test_the_suite_in_the_manual_is_the_one_that_runs():
    (block,) = all_blocks("robotframework")
    assert block.text in (ROOT / "renode/example/cold_room.robot").read_text()
