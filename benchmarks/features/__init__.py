"""Every public feature beside PyOpenCL's way of doing the same, sorted by ratio at the end."""

import itertools

from benchmarks.features import arrays, kernels, memory, processes, sweep
from benchmarks.features.both import Both
from benchmarks.harness import OURS, PEER, Bench, repeated

SIZES = {"3 kB": 751, "30 MB": 7_500_011}


def run(bench: Bench) -> None:
    both, first = Both(bench), len(bench.rows)
    sections = [
        kernels.raw_calls,
        kernels.launches,
        kernels.events,
        memory.objects,
        memory.images,
        memory.shared,
        kernels.builds,
        processes.first_results,
    ]
    rows = [section(both) for section in sections]
    rows += [
        section(both, *size)
        for section in (memory.buffers, arrays.operations)
        for size in SIZES.items()
    ]
    for name, ours, theirs in itertools.chain(*rows):
        finishes = (bench.queue.finish, bench.peer_queue.finish)
        bench.compare(
            name, {OURS: repeated(ours, finishes[0]), PEER: repeated(theirs, finishes[1])}
        )
    print("\nBelow 1x, worst first")
    for row in sorted(bench.rows[first:], key=lambda row: row.ratio(PEER)):
        if row.ratio(PEER) < 1:
            print(row)
    print()
    sweep.run(bench)
