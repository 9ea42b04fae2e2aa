"""The search, on a stand-in for the device whose clock moves only when it works."""

import math

import pytest

from cffi_cl._tuning import report
from cffi_cl._tuning.search import Search, Unfit
from cffi_cl._tuning.space import settings_of
from cffi_cl._tuning.timing import Timing, in_time_units

pytestmark = pytest.mark.any_driver

SPACE = {"A": range(12), "B": range(12)}


class Bench:
    def __init__(self, cost, build=0.0):
        self.cost, self.build, self.now, self.order = cost, build, 0.0, []

    def verify(self, setting):
        self.now += self.build
        self.order.append(tuple(setting.defines.values()))
        self.now += self.cost(setting)

    def time(self, setting, runs):
        times = [self.cost(setting) for _ in range(runs)]
        self.now += sum(times)
        return times

    def search(self, defines, seconds=math.inf):
        search = Search(settings_of(defines, [None], None), self, seconds, lambda: self.now)
        search.run(lambda _: None)
        return search


def bowl(setting):
    return 1e-3 * (1 + abs(setting.A - 8) + abs(setting.B - 3))


def test_with_time_enough_each_setting_is_tried_once():
    bench = Bench(bowl)
    assert bench.search(SPACE).leader.setting.defines == {"A": 8, "B": 3}
    assert len(bench.order) == len(set(bench.order)) == 144


def test_a_short_budget_is_kept_and_still_finds_the_best():
    bench = Bench(bowl, build=0.25)
    search = bench.search(SPACE, seconds=12)
    assert (bench.now <= 12, search.tried < 48) == (True, True)
    assert bench.order[:2] == [(0, 0), (11, 11)]
    assert search.leader.setting.defines == {"A": 8, "B": 3}
    assert f"{144 - search.tried} of 144 settings were not tried" in report.table(search.trials)


def test_no_budget_still_gives_the_baseline():
    search = Bench(bowl).search(SPACE, seconds=0)
    assert (search.tried, search.leader.status, search.leader.timing.times) == (1, "best", (0.012,))


def test_the_clearer_the_loser_the_sooner_it_is_dropped():
    search = Bench(lambda setting: setting.A).search({"A": [1, 1.1, 2, 10]})
    found = [(trial.status, len(trial.timing.times)) for trial in search.trials]
    assert found == [("best", 15), ("timed", 15), ("dropped", 3), ("dropped", 1)]


def test_a_lucky_start_does_not_win_the_final():
    luck = [0.5] * 10

    def cost(setting):
        return luck.pop() if setting.A == 1.2 and luck else setting.A

    assert Bench(cost).search({"A": [1, 1.2]}).leader.setting.A == 1


def test_a_final_on_a_busy_machine_is_still_fair():
    def cost(setting):
        return setting.A * (2 if bench.now > 9 * 10.0 else 1)

    bench = Bench(cost)
    search = bench.search({"A": [1.25, 1.2, 1.15, 1.1, 1.05, 1.02, 1.01, 1]})
    assert search.leader is min(search.trials, key=lambda trial: trial.timing.median)
    assert (search.leader.setting.A, search.leader.timing.median) == (1, 2)


def test_the_baseline_is_the_first_that_works():
    def cost(setting):
        if setting.A < 2:
            raise Unfit("skipped", "too small")
        return 12 / setting.A

    bench = Bench(cost)
    lines = report.summary(bench.search({"A": range(13)}).trials).splitlines()
    assert bench.order[:3] == [(0,), (1,), (2,)]
    assert lines[1].split() == ["12", "default", "1", "s", "0", "ns", "15", "6.00x", "best"]
    assert lines[-4].endswith("1.00x  baseline")
    assert lines[-2].endswith("skipped: too small")
    assert lines[-1] == "2 more are not shown. In all: 11 timed, 2 skipped."


def test_a_timing_prints_its_figures():
    timing = Timing([5e-3, 1e-3, 2e-3, 2.5e-3, 2.25e-3])
    assert str(timing) == "2.25 ms (median of 5 runs, spread 500 us, fastest 1 ms)"
    assert [in_time_units(t) for t in (0.9996e-3, 1234, 4e-8)] == ["1 ms", "1230 s", "40 ns"]
