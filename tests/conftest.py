import shlex
from pathlib import Path

import pytest

from bayescl.cli.main import main
from tests.commands import orders


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in a folder that holds orders.csv. With `refused`, expect that error."""
    monkeypatch.chdir(tmp_path)
    orders().to_csv("orders.csv", index=False)

    def command(line, refused=None):
        before = {path: path.read_bytes() for path in Path().glob("[!.]*") if path.is_file()}
        status, printed = main(shlex.split(line)), capsys.readouterr()
        assert status == (2 if refused else 0), printed.err
        if refused:
            assert refused in printed.err
            assert len(printed.err.splitlines()) == 1
            assert before == {p: p.read_bytes() for p in Path().glob("[!.]*") if p.is_file()}
        return printed

    return command
