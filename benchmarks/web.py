"""A school's load on the real server, ended by `kill -9`. The children are simulated.

python -m benchmarks.web [--children 300] [--history 2000] [--seconds 30] [--database URL]
python -m benchmarks.web --pages --history N    # every page and button, for one class, as JSON
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event
from urllib.parse import urlencode, urlsplit

import psutil

from beadtrace.soroban import SKILLS, check_technique, steps_for
from beadtrace.web.site import Site
from benchmarks.measure import run_command

CLASS_SIZE = 30
BEADTRACE = (sys.executable, "-m", "beadtrace")
CSRF = "b" * 32


@contextmanager
def serving(*options):
    """Run `beadtrace serve` on a free local port. Gives its process, address and first lines."""
    command = [*BEADTRACE, "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            printed = ""
            while "app is at" not in printed:
                if not (line := process.stdout.readline()):
                    raise RuntimeError("the server did not start")
                printed += line
            yield process, re.search(r"app is at (\S+)/", printed)[1], printed
        finally:
            process.terminate()


class Browser:
    """One kept-alive connection with a signed-in session."""

    def __init__(self, address, session):
        self.connection = HTTPConnection(urlsplit(address).netloc, timeout=900)
        self.headers = {
            "Cookie": f"beadtrace_session={session}; beadtrace_csrf={CSRF}",
            "X-CSRFToken": CSRF,
            "Content-Type": "application/x-www-form-urlencoded",
        }

    def open(self, path, **form):
        body = urlencode(form).encode() or None
        self.connection.request("POST" if form else "GET", path, body, self.headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        if response.status == 302:
            return self.open(response.headers["Location"])
        if response.status != 200:
            raise HTTPException(f"{path}: {response.status}")
        self.path = path
        return text


def taught_moves(terms):
    return [move.total for step in steps_for(terms) for move in step.moves]


def step_on(page):
    return json.loads(re.search(r'id="step"[^>]*>(.*?)</script>', page)[1])


def make_school(children, history, policy="planner"):
    """Fill the open site. Gives the children's sessions, the teacher's, and the classes' ids."""
    from django.contrib.auth.models import User
    from django.contrib.sessions.backends.db import SessionStore
    from django.db import connection, transaction
    from django.test import Client
    from django.utils import timezone

    from beadtrace.tutor import Tutor
    from beadtrace.web import histories, roster
    from beadtrace.web.models import Classroom, Sitting

    rng, skills, now = random.Random(0), list(SKILLS), timezone.now()
    past = []
    for seed in range(100):
        for problem in Tutor(skills, "classic", seed).plan([], 20 if history else 0):
            moves = taught_moves(problem.terms)
            technique = histories.technique_text(check_technique(problem.terms, moves))
            past.append((histories.as_text(problem.terms), problem.answer, moves, technique))
    # Twenty answers a day, up to yesterday.
    times = [now - timedelta(days=1 + n // 20, seconds=30 * (n % 20)) for n in range(history)]
    times = [connection.ops.adapt_datetimefield_value(when) for when in reversed(times)]
    days = times[::20]
    insert = (
        "INSERT INTO web_answer (student_id, sitting_id, number, time, terms, given, correct, "
        "seconds, moves, technique, probe, target, purpose, part, retry, help, reviewed) "
        "VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, '', 'focus', 'abacus', 0, 0, false)"
    )
    teacher, sessions, classes = User.objects.create_user("benchmark"), [], []
    with transaction.atomic(), connection.cursor() as cursor:
        for first in range(0, children, CLASS_SIZE):
            classroom = Classroom.objects.create(teacher=teacher, name="Simulated", policy=policy)
            classes.append(classroom.pk)
            names = [f"Child {n:03}" for n in range(first, min(first + CLASS_SIZE, children))]
            for student in roster.enrol(classroom, names):
                student.placed, student.reached, student.introduced = True, len(skills), skills
                student.save()
                done = {"kind": "practice", "way": "screen", "length": 20, "finished": now}
                old = Sitting.objects.bulk_create(Sitting(student=student, **done) for _ in days)
                rows = []
                for number, when in enumerate(times):
                    terms, total, moves, technique = rng.choice(past)
                    right = rng.random() < 0.8
                    beads = (histories.as_text(moves), technique) if right else ("", "")
                    marked = (total + (not right), right, rng.uniform(4, 12), *beads, False)
                    rows.append(
                        (student.pk, old[number // 20].pk, number % 20, when, terms, *marked)
                    )
                cursor.executemany(insert, rows)
                session = SessionStore()
                session["child"] = {
                    "pseudonym": student.pseudonym.hex,
                    "secret_salt": student.secret_salt.hex,
                }
                session.create()
                sessions.append(session.session_key)
    signed_in = Client()
    signed_in.force_login(teacher)
    return sessions, signed_in.session.session_key, classes


def practise(browser, pace, killed, seed):
    """Answer on the beads until the server dies. Gives latencies, receipts and errors."""
    rng, step = random.Random(seed), {}
    latencies, receipts = [], []
    due = time.perf_counter() + rng.uniform(0, pace)
    try:
        while not killed.wait(max(0, due - time.perf_counter())):
            if "terms" not in step:
                step = step_on(browser.open("/me/start/", way="screen"))
                sitting = int(browser.path.split("/")[2])
            else:
                moves = taught_moves(step["terms"])
                moves[-1] += rng.random() < 0.2
                answer = {"number": step["number"], "given": moves[-1], "seconds": pace}
                text = " ".join(map(str, moves))
                step = json.loads(browser.open(f"/me/{sitting}/answer/", moves=text, **answer))
                # Timed from when the answer was due, so that a stall delays no measurement.
                latencies.append(time.perf_counter() - due)
                receipts.append((sitting, answer["number"], answer["given"]))
                step = step["step"]
            due += pace
    except (OSError, HTTPException) as error:
        return latencies, receipts, [] if killed.is_set() else [error]
    return latencies, receipts, []


def under_load(process, browsers, pace, meanwhile):
    """Practise while `meanwhile` runs, then kill the server in mid-flow."""
    killed = Event()
    with ThreadPoolExecutor(len(browsers)) as pool:
        running = [pool.submit(practise, b, pace, killed, n) for n, b in enumerate(browsers)]
        try:
            meanwhile()
        finally:
            killed.set()
            process.kill()
    outcomes = [child.result() for child in running]
    return [[item for outcome in outcomes for item in outcome[kind]] for kind in range(3)]


def lost(receipts):
    from beadtrace.web.models import Answer

    kept = Answer.objects.filter(sitting__in={sitting for sitting, *_ in receipts})
    return set(receipts) - set(kept.values_list("sitting", "number", "given"))


def timed(browser, path, **form):
    start = time.perf_counter()
    browser.open(path, **form)
    return 1000 * (time.perf_counter() - start)


def report_load(process, teacher, children, classes, seconds):
    first = [timed(teacher, f"/class/{number}/") for number in reversed(classes)]
    quiet = [timed(teacher, f"/class/{number}/") for number in classes]
    grids, used = [], {}

    def watch_the_classes():
        """Every class's live view is open, and asks every five seconds."""
        server, start = psutil.Process(process.pid), time.perf_counter()
        server.cpu_percent()
        while (elapsed := time.perf_counter() - start) < seconds + 5:
            time.sleep(max(0, len(grids) * 5 / len(classes) - elapsed))
            grids.append(timed(teacher, f"/class/{classes[len(grids) % len(classes)]}/"))
        used.update(cpu=server.cpu_percent(), memory=server.memory_info().rss / 2**20)

    latencies, receipts, errors = under_load(process, children, 5, watch_the_classes)
    cuts = [1000 * cut for cut in statistics.quantiles(latencies, n=100)]
    print(
        f"answer to next problem: median {cuts[49]:.0f} ms, p95 {cuts[94]:.0f} ms, "
        f"p99 {cuts[98]:.0f} ms over {len(latencies):,} answers; errors: {len(errors)}"
    )
    for name, times in (("just after start-up", first), ("idle", quiet), ("under load", grids)):
        print(
            f"class grid, {name}: median {statistics.median(times):.0f} ms, "
            f"slowest {max(times):.0f} ms"
        )
    print(f"server: {used['cpu']:.0f}% of one core, {used['memory']:.0f} MiB")
    print(f"after kill -9: {len(lost(receipts))} of {len(receipts):,} acknowledged answers lost")


def time_pages(teacher, child, classroom, options):
    """Seconds for each page and button: the better of two tries where a try is cheap."""
    from beadtrace.web.models import Report, Student

    room, pupil = f"/class/{classroom}/", f"/child/{Student.objects.first().pk}/"
    taken = {"class grid after a restart": timed(teacher, room)}
    for name, browser, path, form in (
        ("class grid", teacher, room, {}),
        ("student page", teacher, pupil, {}),
        ("skill page", teacher, f"{pupil}skill/basic.directAddition/", {}),
        ("cards", teacher, f"{room}cards/", {}),
        ("worksheet", teacher, f"{pupil}worksheet/", {"problems": 20}),
        ("child menu", child, "/me/", {}),
        ("start", child, "/me/start/", {"way": "own"}),
    ):
        taken[name] = min(timed(browser, path, **form) for _ in range(2))
    answer = f"{child.path}answer/"
    taken["answer"] = min(timed(child, answer, number=n, given=1, seconds=5) for n in range(2))
    for format in ("attempts", "datashop", "xapi", "answers"):
        taken[f"export {format}"] = timed(teacher, f"{room}export/{format}/")
    seconds = {name: milliseconds / 1000 for name, milliseconds in taken.items()}
    for kind in ("audit", "study"):
        start = time.perf_counter()
        teacher.open(f"{room}report/{kind}/", run=1)
        teacher.connection.close()  # The server would drop it for idling.
        while Report.objects.filter(page="", failure="").exists():
            time.sleep(0.1)
        seconds[kind] = time.perf_counter() - start
        if failure := Report.objects.get(kind=kind).failure:
            raise RuntimeError(failure)
    seconds["priors"] = run_command(*BEADTRACE, "school", "priors", *options)[0]
    return seconds


@contextmanager
def peak_memory(process):
    """Gives a list whose one item is the most GiB that the process has held so far."""
    peak, done, watched = [0.0], Event(), psutil.Process(process.pid)

    def watch():
        while not done.wait(0.05):
            peak[0] = max(peak[0], watched.memory_info().rss / 2**30)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield peak
        finally:
            done.set()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--children", type=int, default=300)
    parser.add_argument("--history", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--policy", default="planner")
    parser.add_argument("--database", help="URL of an empty PostgreSQL database")
    parser.add_argument("--pages", action="store_true")
    chosen = parser.parse_args()
    size = CLASS_SIZE if chosen.pages else chosen.children
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        site = Site(Path(folder), chosen.database)
        site.create()
        site.open()
        sessions, teacher_session, classes = make_school(size, chosen.history, chosen.policy)
        options = ["--data", folder, *(["--database", chosen.database] if chosen.database else [])]
        began = time.perf_counter()
        with serving(*options) as (process, address, _):
            teacher, *children = (Browser(address, s) for s in (teacher_session, *sessions))
            if chosen.pages:
                with peak_memory(process) as peak:
                    seconds = time_pages(teacher, children[0], classes[0], options)
                print(json.dumps({"seconds": seconds, "gib": peak[0]}))
            else:
                print(f"{size} simulated children, {chosen.history:,} past answers each")
                print(f"start-up: {time.perf_counter() - began:.1f} s")
                report_load(process, teacher, children, classes, chosen.seconds)


if __name__ == "__main__":
    main()
