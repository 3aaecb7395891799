"""The docs' Python blocks run, and their study files and command lines are valid."""

import re
import shlex
import tomllib
from pathlib import Path

import example_data
import pytest
from typer.main import get_command

import hepmva
from hepmva.cli import app, train
from hepmva.study.booking import workable_tasks

DOCS = Path(__file__).parents[1] / "docs"

# The pages that are checked, each with what its examples need besides `example_data.shared_names`.
PAGES = {
    "adding-a-method": None,
    "cuts": None,
    "cutting": None,
    "data-and-simulation": example_data.two_samples,
    "demos": None,
    "diagnosis": None,
    "export": example_data.trained_model,
    "expressions": None,
    "foreign-models": example_data.tmva_model,
    "from-tmva": None,
    "input": example_data.study_files,
    "jets": example_data.particles,
    "lectures": None,
    "limits": None,
    "metrics": None,
    "model-file": example_data.trained_model,
    "report": example_data.study_files,
    "reweighting": example_data.two_samples,
    "rules": None,
    "sculpting": None,
    "sharding": None,
    "transforms": None,
    "trees": None,
    "variables": None,
    "weights": None,
}

# The blocks that are not run, by their page and a piece of their text, and why.
NOT_RUN = {
    ("adding-a-method", '"centroid": Method('): "It is one line of the registry.",
    ("jets", "demo.train("): "It needs Pythia, and trains networks for minutes.",
    ("sharding", "Client("): "It needs a Dask cluster. tests/cluster starts one.",
}

COMMANDS = get_command(app).commands
FLAGS_OF_OTHER_PROGRAMS = {"--nthreads"}
SAMPLES = {"samples", "signal", "background", "table"}


def text_of(page):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8")


def blocks(page, *languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)
    return [block for language, block in fenced if language in languages]


def command_lines(page):
    shell = "".join(blocks(page, "", "sh", "console")).replace("\\\n", " ")
    # A line with [OPTIONAL] parts is a synopsis.
    return [one for one in re.findall(r"^(?:\$ )?hepmva (.*)", shell, re.M) if " [" not in one]


def flags_of(command):
    return {"--help", *(flag for one in command.params for flag in one.opts + one.secondary_opts)}


def each(find):
    return [
        pytest.param(one, id=f"{page}-{at}") for page in PAGES for at, one in enumerate(find(page))
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    import matplotlib

    monkeypatch.chdir(tmp_path)
    names = example_data.shared_names()
    if PAGES[page]:
        PAGES[page](names)
    with matplotlib.rc_context({"backend": "agg"}):
        for number, block in enumerate(blocks(page, "python"), 1):
            if not any(page == where and piece in block for where, piece in NOT_RUN):
                exec(compile(block, f"{page}.md, Python block {number}", "exec"), names)


@pytest.mark.parametrize(("page", "piece"), NOT_RUN)
def test_each_excuse_is_for_one_block(page, piece):
    assert sum(piece in block for block in blocks(page, "python")) == 1


@pytest.mark.parametrize("block", each(lambda page: blocks(page, "toml")))
def test_a_study_block_has_valid_keys_methods_and_options(block):
    keys = tomllib.loads(block)
    samples = {} if SAMPLES & set(keys) else {"signal": "s.root", "background": "b.root"}
    assert workable_tasks(hepmva.Study(**samples, **keys))


@pytest.mark.parametrize("line", each(command_lines))
def test_a_command_line_has_valid_flags(line, tmp_path, monkeypatch):
    name, *arguments = shlex.split(line, comments=True)
    command = COMMANDS[name]
    context = command.make_context(name, list(arguments))
    if name == "train":
        monkeypatch.chdir(tmp_path)
        for file in (Path(one) for one in arguments if one.endswith(".toml")):
            file.parent.mkdir(exist_ok=True)
            file.write_text('signal = "s.root"\nbackground = "b.root"')
        monkeypatch.setattr(train, "train_and_print", lambda study, _: workable_tasks(study))
        command.invoke(context)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_in_the_text_exist(page):
    for name, rest in re.findall(r"`hepmva ([a-z]+)([^`]*)`", text_of(page)):
        assert set(re.findall(r"--[\w-]+", rest)) <= flags_of(COMMANDS[name])
    every_flag = set().union(*map(flags_of, COMMANDS.values()), FLAGS_OF_OTHER_PROGRAMS)
    assert set(re.findall(r"`(--[a-z][\w-]*)", text_of(page))) <= every_flag
