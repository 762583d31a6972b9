"""How second.tar.gz and second.json were made, at commit a4e9552. See README.md."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import mce
from tests.processes import ROOT
from tests.release import cases, second


def test_write(cli, no_figures, no_estimate, written):
    subprocess.run(["git", "diff", "--exit-code", "a4e9552", "--", "mce"], cwd=ROOT, check=True)
    for name, command in (second.STORES | second.MODELS).items():
        out = Path("second", name)
        assert cli(*command.split(), "--out", out) == 0, cli.out + cli.err
        for file in out.rglob("*"):
            if file.suffix in (".html", ".tex", ".db"):
                file.unlink()
        if name in second.MODELS:
            shutil.rmtree(out / "store")
            shutil.rmtree(out / "studies")
    with tarfile.open(cases.HERE / "second.tar.gz", "w:gz") as archive:
        archive.add("second", filter=lambda info: info.replace(uname="", gname="", deep=False))
    for command in second.COMMANDS:
        cases.dry_run(cli, command)
    expected = {
        name: mce.load(f"second/{name}").predict_proba(data)[:8].tolist()
        for name, data in second.NEW_DATA.items()
    }
    (cases.HERE / "second.json").write_text(json.dumps(expected, indent=1) + "\n")
