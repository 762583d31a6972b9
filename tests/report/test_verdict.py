from mce.analysis.comparisons import Comparison
from mce.metrics.standard import accuracy
from mce.metrics.statistics import mean_of_sample
from mce.report.verdict import _against


def test_it_says_when_only_the_correction_hides_a_gain():
    def words(gains):
        return _against(Comparison(accuracy, mean_of_sample(gains), 0.09, 3), "plain training")

    assert "from plain training once corrected for 3 comparisons (+3.0" in words([0.02, 0.03, 0.04])
    assert "from plain training (+3.0" in words([0.0, 0.03, 0.06])
