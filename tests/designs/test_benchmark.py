"""studies/benchmark.py, on made-up patients in the published layout."""

import numpy as np
import pandas as pd
import pytest

from studies import benchmark


def test_the_table_has_each_method_and_baseline(cli, no_figures, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(benchmark, "METHODS", ["no-ci"])
    rng, flags = np.random.default_rng(0), [str(tmp_path), "--only", "va", "--preset", "smoke"]
    flags += ["--trials", "2", "--seeds", "2", "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit):
        benchmark.main(flags)
    assert "processed.cleveland.data" in capsys.readouterr().err

    (tmp_path / "heart").mkdir()
    for name in benchmark.HOSPITALS:
        rows = [",".join(map(str, [*rng.integers(9, size=12), "?", n % 4])) for n in range(60)]
        (tmp_path / f"heart/processed.{name}.data").write_text("\n".join(rows))
    benchmark.main(flags)
    shifted = capsys.readouterr().out.partition("\nShifted\n")[2].partition("In domain")[0]
    summary = pd.read_csv(*tmp_path.glob("out/va/studies/*/summary.csv"))
    means = summary.query("method == 'none' and split == 'ood_test'").set_index("chosen_by")["mean"]
    assert f"| none | {100 * means['default']:.1f} / {100 * means['id_dev']:.1f} |" in shifted
    assert "| the commonest label | 50.0 |" in shifted and "| no-ci |" in shifted
