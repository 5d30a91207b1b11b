"""The app in Chromium. Set BEADTRACE_SCREENSHOTS to a folder to keep a picture of each page."""

import os
import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.utils import timezone
from playwright.sync_api import expect

from beadtrace.soroban import SKILLS, lesson_for, skills_for, steps_for
from beadtrace.web import credentials, histories, sittings
from beadtrace.web.models import Answer, Classroom, Sitting
from tests.web.people import PASSWORD, enrol, on_sqlite_only, teacher_client

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "tablet": {"viewport": {"width": 768, "height": 1024}, "has_touch": True},
    "phone": {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True},
}
KEEP_IN = os.environ.get("BEADTRACE_SCREENSHOTS")
GUARDED = ("Check", "Next", "Not learnt yet")
RODS = ("ones", "tens", "hundreds", "thousands")
# Timers run fifty times as fast, so that nobody waits for an animation.
HURRY = "const later = setTimeout; window.setTimeout = (act, ms) => later(act, ms / 50);"
PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


class Device:
    """One browser with its own cookies. Any script or policy error fails the test."""

    def __init__(self, chromium, address, screen):
        self.screen, self.errors = screen, []
        self.context = chromium.new_context(
            base_url=address, reduced_motion="reduce", **SCREENS[screen]
        )
        self.context.add_init_script(HURRY)
        self.context.set_default_timeout(PATIENCE)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("console", lambda m: "Policy" in m.text and self.errors.append(m.text))

    def press(self, name, role="button"):
        target = self.page.get_by_role(role, name=name, exact=True).first
        # These ignore the second of two quick taps, and a test is quicker than any child.
        by_touch = "has_touch" in SCREENS[self.screen] and name not in GUARDED
        target.tap() if by_touch else target.click()

    def fill(self, fields):
        for label, value in fields.items():
            self.page.get_by_label(label).first.fill(value)

    def sign_in(self, code, name, secret):
        self.page.goto("/")
        self.fill({"Class code": code, "Your name": name, "Your secret": secret})
        self.press("Let's go")

    def take_over(self, client):
        """Carry on with the sign-in of a test client."""
        cookies = client.cookies.values()
        self.context.add_cookies(
            [{"name": c.key, "value": c.value, "domain": "127.0.0.1", "path": "/"} for c in cookies]
        )

    def inspect(self, name, words):
        """The page that says `words` fits the screen and has no serious fault of accessibility."""
        self.says(words)
        self.page.wait_for_load_state()
        found = Axe().run(self.page, options={"resultTypes": ["violations"]}).response["violations"]
        serious = [v for v in found if v["impact"] in ("serious", "critical")]
        if KEEP_IN:
            self.page.screenshot(path=Path(KEEP_IN, f"{self.screen}-{name}.png"), full_page=True)
        assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == [], name
        width = self.page.evaluate("document.documentElement.scrollWidth")
        assert width <= SCREENS[self.screen]["viewport"]["width"], name

    def problem(self, number):
        """The terms on screen, once problem `number` (from 1) awaits an answer."""
        expect(self.page.locator("#count")).to_contain_text(re.compile(rf"^{number} of"))
        expect(self.page.locator("#check")).to_be_enabled()
        return read_terms(self.page.locator("#terms li").all_inner_texts())

    def move(self, move):
        earth = move.total // 10**move.place % 5
        bead = f"earth bead {earth if move.change > 0 else earth + 1}"
        self.press(f"{RODS[move.place]}, {'heaven bead' if abs(move.change) == 5 else bead}")

    def work(self, steps):
        for step in steps:
            for move in step.moves:
                self.move(move)

    def type_answer(self, number):
        self.page.get_by_label("Your answer").fill(str(number))
        self.page.keyboard.press("Enter")

    def says(self, words):
        expect(self.page.locator("main")).to_contain_text(words)


def read_terms(lines):
    return [int(line.replace("\N{MINUS SIGN}", "-").replace(" ", "")) for line in lines]


@pytest.fixture
def device(chromium, live):
    opened = []

    def open_one(screen="desktop"):
        opened.append(Device(chromium, live, screen))
        return opened[-1]

    yield open_one
    for one in opened:
        one.context.close()
        assert one.errors == []


@pytest.fixture
def child(device, otter):
    """Otter at the menu, on a desktop."""
    desktop = device()
    desktop.take_over(otter.client)
    desktop.page.goto("/me/")
    return desktop


@pytest.mark.parametrize(
    ("site", "screen"),
    [("sqlite", "tablet"), ("postgresql", "desktop"), ("sqlite", "phone")],
    indirect=["site"],
    scope="session",
)
def test_from_a_new_class_to_a_weak_skill_on_the_dashboard(screen, device):
    teacher, child, weak = device(screen), device(screen), "fiveComplements.4=5-1"
    # Every answer takes no time, so that the machine's speed cannot change the tutor's choices.
    child.page.add_init_script("performance.now = () => 0;")
    teacher.page.goto(credentials.setup_path())
    teacher.fill({"Username": "room1", "Password:": PASSWORD, "confirmation": PASSWORD})
    teacher.inspect("setup", "first teacher")
    teacher.press("Save")
    teacher.fill({"Name of a new class": "Class 3"})
    teacher.press("Make the class")
    teacher.fill({"Paste names": "Otter\nFox"})
    teacher.press("Add to the class")
    teacher.inspect("roster", "Added 2 children")
    teacher.press("Settings", "link")
    teacher.fill({"Problems in a session": "8"})
    teacher.press("Save")
    teacher.says("Saved.")
    teacher.press("Cards", "link")
    teacher.inspect("cards", "Cut along")
    printed = teacher.page.locator(".sign-in-card", has_text="Otter").locator("dd")

    child.page.goto("/")
    child.inspect("sign-in", "Class code")
    child.sign_in(*printed.all_inner_texts())
    child.press("My own abacus", "radio")
    child.press("Start")
    number, known = 1, set(list(SKILLS)[:6])
    while "summary" not in child.page.url:
        terms = child.problem(number)
        if number == 1:
            child.inspect("keypad", "your abacus")
        with child.page.expect_response("**/answer/"):
            if skills_for(terms) <= known:
                for key in [*str(sum(terms)), "Check"]:
                    child.press(key)
            else:
                child.press("Not learnt yet")
        number += 1
        if Sitting.objects.get().finished:
            child.page.wait_for_url("**/summary/")
    child.says(SKILLS[weak].name)
    child.press("Learn it", "link")
    child.press("I know this")
    child.inspect("menu", "Today's practice")

    child.press("Beads on screen", "radio")
    child.press("Start")
    child.problem(1)
    for button, reply in (("Hint", "Look at"), ("Break it down", "+"), ("Show me", "Your turn")):
        child.press(button)
        expect(child.page.locator("#speech")).to_contain_text(reply)
    child.inspect("beads", "Your turn")
    for number in range(1, 9):
        terms = child.problem(number)
        steps = steps_for(terms)
        slip = next((step for step in steps if weak in step.skills and number > 1), None)
        if slip and slip.before + 5 * 10**slip.place != sum(terms):
            child.work(steps[: steps.index(slip)])
            child.press(f"{RODS[slip.place]}, heaven bead")  # Half of the complement, no further.
            verdict = "wrong"
        else:
            child.work(steps)
            verdict = "right"
        child.press("Check")
        expect(child.page.locator(f"#bubble.{verdict}")).to_be_visible()
        if child.page.locator("#break").is_visible():
            child.press("Keep going")
        child.press("Next")
    child.inspect("summary", "Practice finished!")
    first = Answer.objects.filter(sitting__kind="practice").earliest("id")
    assert first.help == 3 and first.correct and histories.technique_from(first.technique).credited

    teacher.press("Overview", "link")
    needs = teacher.page.locator("#live tr", has_text="Otter").get_by_role("link")
    expect(needs).to_have_text([SKILLS[weak].label])
    slider, struggling = teacher.page.get_by_role("slider"), teacher.page.locator("td.struggling")
    slider.fill("100")
    expect(struggling).to_have_count(0)
    slider.fill("20")
    expect(struggling.get_by_role("link")).to_have_attribute("href", re.compile(re.escape(weak)))
    assert Classroom.objects.get().confidence == 20
    teacher.inspect("dashboard", "Who needs what")
    needs.click()
    teacher.says(f"{SKILLS[weak].label}: 100%")
    teacher.inspect("skill", "problems behind")
    teacher.press("Otter", "link")
    teacher.inspect("student", "Latest sessions")
    teacher.press("Research", "link")
    teacher.inspect("research", "Run the audit")


@on_sqlite_only
def test_beads_push_their_neighbours_by_mouse_and_keyboard(child):
    child.press("Start")
    child.problem(1)
    page, reading = child.page, child.page.locator("#reading")
    beads = [page.get_by_label(f"ones, earth bead {n}") for n in (1, 2, 3, 4)]
    resting = [bead.bounding_box() for bead in beads]
    x, y = resting[2]["x"] + 30, resting[2]["y"] + 15
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y - 10)
    lifted = [at["y"] - bead.bounding_box()["y"] for at, bead in zip(resting, beads, strict=True)]
    assert lifted == pytest.approx([10, 10, 10, 0], abs=1)
    page.mouse.move(x, y - 200)
    page.mouse.up()
    expect(reading).to_have_text("3")
    assert [bead.get_attribute("aria-pressed") for bead in beads] == ["true"] * 3 + ["false"]
    for key in ("ArrowUp", "Space", "ArrowLeft", "5", "4"):
        page.keyboard.press(key)
    page.keyboard.press("Enter")
    expect(page.locator("#check")).to_have_text("Next")
    assert Answer.objects.get().moves == "3 1 51 91"


@on_sqlite_only
def test_after_a_miss_the_child_can_watch_the_solution(child):
    child.press("In my head", "radio")
    child.press("Start")
    total = sum(child.problem(1))
    child.type_answer(total + 1)
    child.press("Show me how")
    child.says("That's how")
    child.says(f"the abacus shows {total}.")
    child.press("Next")
    child.problem(2)
    expect(child.page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "1")


@on_sqlite_only
def test_a_lesson_guides_each_move(child, classroom):
    skill = "fiveComplements.3=5-2"
    child.page.goto(f"/me/lesson/{skill}/")
    child.press("Show me")
    child.inspect("lesson", "Your turn")
    child.press("hundreds, heaven bead")
    for example in lesson_for(skill, classroom.students.get().curriculum.skills).examples:
        expect(child.page.locator("#abacus:not(.showing) ~ #reading")).to_have_text("0")
        child.work(example.steps)
    child.says("You did it!")


@on_sqlite_only
def test_a_dropped_connection_loses_nothing_and_counts_once(child):
    child.press("In my head", "radio")
    child.press("Start")
    page = child.page

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    terms = child.problem(1)
    page.route("**/answer/", lose_the_reply, times=2)
    child.type_answer(sum(terms))
    child.press("Next")

    terms = child.problem(2)
    child.context.set_offline(True)
    child.type_answer(sum(terms))
    child.says("No connection")
    address = page.url
    page.goto("about:blank")
    child.context.set_offline(False)
    page.goto(address)
    page.get_by_label("Your answer").fill(str(sum(child.problem(3))))
    page.locator("#check").dblclick(delay=150)
    expect(page.locator("#bubble.right")).to_be_visible()
    assert list(Answer.objects.values_list("correct", flat=True)) == [True] * 3


@on_sqlite_only
def test_flash_anzan_shows_one_term_at_a_time(child):
    game = child.page.locator(".game.flash")
    game.get_by_text("Size and speed").click()
    game.get_by_label("Numbers").select_option("3")
    game.get_by_label("Speed").select_option("0.7")
    child.press("Play flash anzan")
    child.inspect("flash", "Ready?")
    child.page.evaluate("""window.seen = [];
        const watcher = new MutationObserver(() => seen.push(terms.textContent));
        watcher.observe(terms, {childList: true});""")
    child.press("Go")
    expect(child.page.locator("#terms")).to_have_text("?")
    flashed = read_terms(filter(None, child.page.evaluate("seen")[:-1]))
    child.type_answer(sum(flashed))
    child.says("Yes!")
    answer = Answer.objects.get()
    assert len(flashed) == 3 and histories.numbers(answer.terms) == tuple(flashed)
    assert sittings.drill_of(answer.sitting).interval == 0.7


@on_sqlite_only
def test_dictation_speaks_the_terms_and_does_not_show_them(child):
    # Headless Chromium has no voice, so this one only takes notes.
    child.page.add_init_script("""window.heard = [];
        speechSynthesis.speak = (phrase) => { heard.push(phrase.text); phrase.onend(); };""")
    child.page.locator(".game.dictation").get_by_text("Size and speed").click()
    child.page.locator(".game.dictation").get_by_label("Working").select_option("own")
    child.press("Play dictation")
    child.press("Go")
    expect(child.page.locator("#terms")).to_have_text("?")
    heard = child.page.evaluate("heard")
    child.type_answer(sum(read_terms(h.replace("plus", "").replace("minus", "-") for h in heard)))
    child.says("Yes!")
    assert len(heard) == 5


@on_sqlite_only
def test_dictation_falls_back_to_flashing_on_a_device_with_no_voice(child):
    child.page.add_init_script("speechSynthesis.speak = (phrase) => phrase.onerror();")
    child.press("Play dictation")
    child.press("Go")
    child.says("This device cannot speak")
    expect(child.page.locator("#terms")).to_have_text("?")


@on_sqlite_only
def test_a_timed_test_ends_when_the_clock_runs_out(child):
    child.page.clock.install()
    child.press("Start the clock")
    child.work(steps_for(child.problem(1)))
    expect(child.page.get_by_role("timer")).to_have_text(re.compile("^(7:00|6:..)$"))
    child.inspect("kyu", "10th kyu")
    child.press("Check")
    child.problem(2)
    child.page.clock.fast_forward("07:00")
    child.says("Not 10th kyu yet")
    child.says("1 right out of 10")


@on_sqlite_only
def test_a_worksheet_is_printed_and_its_marks_entered(device, classroom):
    student, teacher = enrol(classroom, "Otter"), device()
    teacher.take_over(teacher_client(classroom))
    teacher.page.goto(f"/child/{student.pk}/")
    teacher.press("Make a worksheet")
    teacher.inspect("marks", "Mark all right")
    teacher.press("Open the sheet and its key to print", "link")
    expect(teacher.page.locator("body")).to_contain_text("Otter")
    for paper in ("A4", "Letter"):
        printed = teacher.page.pdf(format=paper, path=KEEP_IN and Path(KEEP_IN, f"{paper}.pdf"))
        assert len(re.findall(rb"/Type\s*/Page\b", printed)) == 2
    teacher.page.go_back()
    teacher.press("Mark all right")
    teacher.page.get_by_role("radiogroup", name="Problem 3").get_by_label("Wrong").check()
    teacher.press("Enter the marks")
    teacher.says("The marks are in")
    assert Answer.objects.count() == 20 and Answer.objects.get(correct=False).number == 2


@on_sqlite_only
def test_the_live_view_updates_by_itself(device, classroom):
    student, teacher = enrol(classroom, "Otter"), device()
    teacher.take_over(teacher_client(classroom))
    teacher.page.clock.install()
    teacher.page.goto(f"/class/{classroom.pk}/")
    teacher.says("0 working now")
    sittings.start(student, "own", timezone.now())
    teacher.page.clock.fast_forward(5000)
    teacher.says("1 working now")
