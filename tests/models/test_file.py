import hashlib
import io
import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_forms import TOY_FORMS, Stack, WeightedSum, toy_chain, toy_recipe

from hepmva.errors import HepmvaError
from hepmva.models import archive
from hepmva.models.chain import Chain
from hepmva.models.file import read_chain, write_chain
from hepmva.models.form import FORM_CLASSES

RECIPE = toy_recipe(
    "s := a + b", "s * `c d`", n_folds=3, key=["run", "event"], cut="s > 0", missing=(-999, np.inf)
)


@pytest.fixture
def path(tmp_path, monkeypatch):
    for kind, location in TOY_FORMS.items():
        monkeypatch.setitem(FORM_CLASSES, kind, location)
    write_chain(toy_chain(RECIPE), tmp_path / "toy.mva")
    return tmp_path / "toy.mva"


def members_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist() if name != "sha256.txt"}


def repack(path, members, listed=None):
    """Write the members with a checksum of ``listed``, by default a right one."""
    listed = sorted((listed or members).items())
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in listed)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, content in (members | {"sha256.txt": sums}).items():
            file.writestr(name, content)


def edit(path, old, new):
    members = members_of(path)
    assert old.encode() in members["model.json"]
    repack(
        path, members | {"model.json": members["model.json"].replace(old.encode(), new.encode())}
    )


def test_a_chain_comes_back_whole(path):
    chain = read_chain(path)
    assert chain.recipe == RECIPE
    assert chain.recipe.variables[1].expression.tree == RECIPE.variables[1].expression.tree
    assert [form.offset for form in chain.forms] == [0, 1e6, 2e6]
    assert (chain.task, chain.targets, chain.output) == ("regression", ("y",), "target")
    assert len(members_of(path)) == 2  # The folds' equal arrays are stored once.


def test_nested_forms_and_every_kind_of_field(path):
    arrays = (
        np.arange(6, dtype=np.float32).reshape(2, 3).T,
        np.array([2**64 - 1], np.uint64),
        np.zeros((0, 2), bool),
        np.array(1.5),
        np.arange(6)[::2],
    )
    plain = (None, True, "π", 2**64 - 1, 0.1, -np.inf, np.float32(0.5), np.int64(3), ((1,), ()))
    parts = (WeightedSum(1, np.array([2.0])), Stack(1, (WeightedSum(1, np.array([3.0])),)))
    provenance = {"options": {"rate": np.float64(0.1), "limit": np.inf, "sizes": (1, 2)}}
    stack = Stack(1, parts, (arrays, plain))
    write_chain(Chain(toy_recipe("x"), (stack,), "regression", provenance=provenance), path)
    chain = read_chain(path)
    assert chain.score(np.ones((1, 1)), None).tolist() == [[2, 3]]
    assert chain.provenance == {"options": {"rate": 0.1, "limit": "inf", "sizes": [1, 2]}}
    assert chain.forms[0].anything[1] == plain
    for loaded, saved in zip(chain.forms[0].anything[0], arrays, strict=True):
        assert_array_equal(loaded, saved, strict=True)
        assert loaded.flags.writeable  # Else numba would compile every kernel a second time.


def test_a_stored_file_of_format_1_keeps_its_folds_and_scores(path):
    chain = read_chain(Path(__file__).with_name("format-1.mva"))
    columns = {"a": [1, -999, 3], "b": [2, 2, -7], "c d": [4, 4, 4], "run": [1] * 3}
    scores = chain.apply(columns | {"event": np.array([2, 5, 2**64 - 1], np.uint64)}, 3)
    assert scores.folds.tolist() == [0, 1, 0]
    assert (scores.score - 1e6 * scores.folds).tolist() == [15, -10, -20]
    assert scores.passed.tolist() == [True, False, False]


def test_saving_again_gives_the_same_bytes(path, tmp_path):
    write_chain(read_chain(path), tmp_path / "again.mva")
    assert (tmp_path / "again.mva").read_bytes() == path.read_bytes()
    assert {entry.date_time[0] for entry in zipfile.ZipFile(path).infolist()} == {1980}


def test_a_failed_save_leaves_the_old_file(path):
    before = path.read_bytes()
    unsavable = Stack(2, (), (np.array([object()]),))
    with pytest.raises(HepmvaError, match="cannot hold"):
        write_chain(replace(toy_chain(RECIPE), forms=(unsavable,) * 3), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_every_cut_off_file_is_refused(path):
    content = path.read_bytes()
    for length in range(4, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(HepmvaError, match=r"toy\.mva is damaged: it is cut off"):
            read_chain(path)


def test_a_changed_byte_never_changes_the_model(path):
    content = path.read_bytes()
    for place in range(0, len(content), 3):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            chain = read_chain(path)
        except HepmvaError:
            continue
        write_chain(chain, path)
        assert path.read_bytes() == content


def test_an_edit_is_noticed(path):
    members = members_of(path)
    edited = members["model.json"].replace(b"s > 0", b"s > 1")
    repack(path, members | {"model.json": edited}, listed=members)
    with pytest.raises(HepmvaError, match="changed since it was saved"):
        read_chain(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer hepmva.*format version 2.*Upgrade"),
        ('"toy-sum"', '"os:system"', "newer hepmva.*the form 'os:system'"),
        ('"offset"', '"tilt"', "newer hepmva.*'tilt' in a WeightedSum"),
        ('"n_folds": 3', '"n_folds": 4', "damaged.*4 fold"),
        ('"n_inputs": 2', '"n_inputs": 3', "damaged.*slopes do not fit"),
        ('"labels": null', '"labels": [1]', "damaged.*'labels'"),
        ('"arrays/', '"../', "damaged"),
        ("s > 0", "exec(s)", "damaged.*no function"),
        ('"labels": null', '"labels": ' + "[" * 50 + "]" * 50, "damaged.*nested"),
        ('"labels": null', '"labels": ' + "[" * 50_000, "damaged"),
    ],
    ids=range(10),
)
def test_newer_and_inconsistent_files(path, old, new, message):
    edit(path, old, new)
    with pytest.raises(HepmvaError, match=message):
        read_chain(path)


def test_a_field_that_an_older_file_lacks_takes_its_default(path):
    members = members_of(path)
    document = json.loads(members["model.json"])
    del document["model"]["fields"]["forms"][1]["fields"]["offset"]
    repack(path, members | {"model.json": json.dumps(document).encode()})
    assert read_chain(path).forms[1].offset == 0


@pytest.mark.parametrize("header", [("|O", (2,)), ("<f8", (2**40,)), ("<f8", (-1, -2))])
def test_arrays_of_objects_or_of_a_false_size(path, header):
    members, buffer = members_of(path), io.BytesIO()
    fields = {"descr": header[0], "fortran_order": False, "shape": header[1]}
    np.lib.format.write_array_header_1_0(buffer, fields)
    repack(path, members | {min(members): buffer.getvalue() + bytes(16)})
    with pytest.raises(HepmvaError, match="damaged"):
        read_chain(path)


def test_size_limits(path, monkeypatch):
    repack(path, members_of(path) | {"arrays/zeros.npy": bytes(65 * 2**20)})
    with pytest.raises(HepmvaError, match="would unpack to"):
        read_chain(path)
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(HepmvaError, match="too large"):
        read_chain(path)
    with pytest.raises(HepmvaError, match="too large"):
        write_chain(toy_chain(RECIPE), path)


def test_a_real_model_that_packs_very_well_still_loads(path):
    stack = Stack(1, (), (np.zeros(65 * 2**20, np.uint8),))
    write_chain(Chain(toy_recipe("x"), (stack,), "regression"), path)
    assert read_chain(path).forms[0].anything[0].size == 65 * 2**20


def test_other_files(path):
    for content in (b"", b"x,y\n1,2\n", pickle.dumps({})):
        path.write_bytes(content)
        with pytest.raises(HepmvaError, match="not a hepmva model"):
            read_chain(path)
    for other in (path.parent, path.parent / "absent.mva"):
        with pytest.raises(HepmvaError, match="Cannot read the model"):
            read_chain(other)
