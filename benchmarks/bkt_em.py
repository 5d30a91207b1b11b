"""Is BKT's optimum the best one? Each KC's likelihood against plain EM from many starts.

python -m benchmarks.bkt_em [--starts 20] [LOG...]
"""

import argparse

import numpy as np
from numba import njit

import beadtrace as bt
from beadtrace.models.histories import Histories
from benchmarks.measure import REAL_LOGS

LOGS = ("statics_train.tsv.gz", "algebra05_test.tsv.gz", "spanish_test.tsv.gz", "ds76_step.txt.gz")


@njit(cache=True)
def baum_welch(answers, starts, prior, learn, guess, slip, cap, iterations):
    """Textbook EM, which shares nothing with beadtrace's fit. Returns the log-likelihood."""
    known, unknown, scale = np.empty((3, len(answers)))
    previous = -np.inf
    for _ in range(iterations):
        total = first = learns = chances = guesses = unknowns = slips = knowns = 0.0
        for s in range(len(starts) - 1):
            k, u = prior, 1 - prior
            for t in range(starts[s], starts[s + 1]):
                k, u = (k * (1 - slip), u * guess) if answers[t] else (k * slip, u * (1 - guess))
                scale[t] = k + u
                known[t], unknown[t] = k / scale[t], u / scale[t]
                k, u = known[t] + unknown[t] * learn, unknown[t] * (1 - learn)
                total += np.log(scale[t])
            k = u = 1.0
            for t in range(starts[s + 1] - 1, starts[s] - 1, -1):
                if t < starts[s + 1] - 1:
                    right, step = answers[t + 1], scale[t + 1]
                    k *= (1 - slip if right else slip) / step
                    u *= (guess if right else 1 - guess) / step
                    u = min(learn * k + (1 - learn) * u, 1e300)
                    learns, chances = learns + unknown[t] * learn * k, chances + unknown[t] * u
                knowns, unknowns = knowns + known[t] * k, unknowns + unknown[t] * u
                guesses += unknown[t] * u * answers[t]
                slips += known[t] * k * (1 - answers[t])
            first += known[starts[s]] * k
        if total - previous < 1e-6:
            break
        previous, prior = total, min(first / (len(starts) - 1), 1.0)
        learn = learns / chances if chances else learn
        guess = min(guesses / unknowns, cap) if unknowns else guess
        slip = min(slips / knowns, cap) if knowns else slip
    return total


def em_log_likelihoods(log, cap, starts, iterations=2000):
    """The best of `starts` runs for each KC, in the order of `BKT.params`."""
    tags = log.explode("kcs").drop_nulls("kcs").sort("workspace", "kcs", "student", "order")
    points = np.random.default_rng(0).random((starts, 4)) ** [1, 3, 1, 1] * [1, 1, cap, cap]
    best = []
    for kc in tags.partition_by("workspace", "kcs"):
        answers = kc["correct"].to_numpy().astype(np.int64)
        bounds = np.append(0, kc["student"].rle().struct.field("len").cum_sum())
        best.append(max(baum_welch(answers, bounds, *at, cap, iterations) for at in points))
    return np.array(best)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=[REAL_LOGS / name for name in LOGS])
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--cap", type=float, default=0.3)
    options = parser.parse_args()
    for path in options.logs:
        log = bt.read(path)
        model = bt.BKT(max_guess=options.cap, max_slip=options.cap).fit(Histories(log))
        ours = model.params["log_likelihood"].to_numpy()
        theirs = em_log_likelihoods(log, options.cap, options.starts)
        lead = ours - theirs
        print(
            f"{path}: ours {ours.sum():.2f}, EM {theirs.sum():.2f}; of {len(ours)} KCs, "
            f"{(lead > 0.05).sum()} better and {(lead < -0.05).sum()} worse by 0.05 "
            f"(worst {lead.min():.3f})"
        )


if __name__ == "__main__":
    main()
