"""Compile exported headers into one program, and run their entries on given events."""

import os
import shlex
import shutil
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.models.form import Floats

_PRELUDE = """
#include <cstdio>
#include <cstdlib>
#include <string>
template <class T> void get(T& x) { if (std::fread(&x, 8, 1, stdin) != 1) std::exit(2); }
template <class List> void get_list(List& list) {
  std::uint64_t n; get(n); list.resize(n);
}
void get(std::string& text) {
  get_list(text);
  if (std::fread(text.data(), 1, text.size(), stdin) != text.size()) std::exit(2);
}
template <class T> void get(std::vector<T>& list) { get_list(list); for (T& x : list) get(x); }
std::vector<double> results;
void put(double x) { results.push_back(x); }
template <class List, class = typename List::value_type> void put(const List& list) {
  for (const auto& x : list) put(x);
}
void finish() {
  const double n = double(results.size());
  std::fwrite(&n, 8, 1, stdout);
  for (double x : results) std::fwrite(&x, 8, 1, stdout);
  results.clear();
}
"""
_FORMATS = {"double": "d", "std::uint64_t": "Q", "std::int64_t": "q"}


class Argument(NamedTuple):
    """A C++ type of 8 bytes or ``std::string``, within ``depth`` vectors; and a value per event."""

    kind: str
    depth: int
    values: list[Any]


class Trial(NamedTuple):
    """A function of a header, to be called once for each event."""

    header: Path
    function: str
    arguments: Sequence[Argument]


def find_compiler() -> list[str] | None:
    """Return the command that ``$CXX`` names, or else the first usual compiler that is there."""
    commands = [shlex.split(os.environ.get("CXX", "")), ["c++"], ["g++"], ["clang++"]]
    return next((command for command in commands if command and shutil.which(command[0])), None)


def run_trials(compiler: list[str], trials: Sequence[Trial]) -> list[Floats]:
    """Return all the numbers that each trial's function gave, one event after another."""
    with TemporaryDirectory() as folder:
        headers = dict.fromkeys(trial.header for trial in trials)
        lines = []
        for place, header in enumerate(headers):  # Copies have names that are safe to include.
            shutil.copyfile(header, Path(folder, f"{place}.h"))
            lines.append(f'#include "{place}.h"')
        lines += _PRELUDE, "int main() {", *map(_loop, trials), "}"
        Path(folder, "check.cpp").write_text("\n".join(lines))
        _run([*compiler, "-std=c++17", "check.cpp", "-o", "check"], folder, "does not compile")
        events = (zip(*map(_packed_events, trial.arguments), strict=True) for trial in trials)
        given = b"".join(b"".join(event) for of_trial in events for event in of_trial)
        numbers = np.frombuffer(_run([str(Path(folder, "check"))], folder, "does not run", given))
    results = []
    for _ in trials:
        result, numbers = np.split(numbers[1:], [int(numbers[0])])
        results.append(result)
    return results


def _loop(trial: Trial) -> str:
    names = [f"a{place}" for place in range(len(trial.arguments))]
    reads = " ".join(
        f"{'std::vector<' * depth}{kind}{'>' * depth} {name}; get({name});"
        for name, (kind, depth, _) in zip(names, trial.arguments, strict=True)
    )
    n_events = len(trial.arguments[0].values) if trial.arguments else 0
    call = f"put({trial.function}({', '.join(names)}));"
    return f"for (int i = 0; i < {n_events}; ++i) {{ {reads} {call} }} finish();"


def _packed_events(argument: Argument) -> list[bytes]:
    return [_packed(value, argument.kind, argument.depth) for value in argument.values]


def _packed(value: Any, kind: str, depth: int) -> bytes:
    if depth == 1 and kind in _FORMATS:
        return struct.pack(f"=Q{len(value)}{_FORMATS[kind]}", len(value), *value)
    if depth:
        return struct.pack("=Q", len(value)) + b"".join(_packed(v, kind, depth - 1) for v in value)
    if kind in _FORMATS:
        return struct.pack(f"={_FORMATS[kind]}", value)
    encoded = value.encode(errors="replace")
    return struct.pack("=Q", len(encoded)) + encoded


def _run(command: list[str], folder: str, fault: str, given: bytes = b"") -> bytes:
    try:
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True, check=False)
    except OSError as error:
        said = str(error)
    else:
        if done.returncode == 0:
            return done.stdout
        lines = done.stderr.decode(errors="replace").splitlines()
        said = "\n".join([line for line in lines if "error" in line][:3] or lines[-3:])[:1500]
    raise HepmvaError(
        f"The header {fault} here, so it could not be checked. Name a C++17 compiler in $CXX, give "
        f"another --name if this one is taken, or export with --no-check.\n{said}"
    )
