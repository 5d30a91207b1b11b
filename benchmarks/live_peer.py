"""Time pyBKT's Roster for benchmarks.live. This runs in pyBKT's own environment."""

import json
import sys
import time

import numpy as np
import pandas as pd
from pyBKT.models import Model, Roster

TIMED = 200


def main(histories):
    answers = (np.random.default_rng(0).random(max(histories) + TIMED) < 0.7).astype(int)
    model, rows = Model(seed=0, num_fits=1, parallel=False), np.arange(1000)
    table = {"user_id": rows // 10, "skill_name": "a", "correct": answers[rows], "order_id": rows}
    model.fit(data=pd.DataFrame(table))
    found = []
    for history in histories:
        roster = Roster(students=["s"], skills="a", model=model)
        roster.update_state("a", "s", answers[:history])
        start = time.process_time()
        for answer in answers[-TIMED:].tolist():
            roster.get_correct_prob("a", "s")
            roster.update_state("a", "s", answer)
        found.append(1000 * (time.process_time() - start) / TIMED)
    print(json.dumps(found))


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]])
