"""The app in Chromium."""

import re
from pathlib import Path

import numpy as np
import pytest
import zxingcpp
from django.utils import timezone
from playwright.sync_api import expect

from beadtrace.soroban import BEGINNING, SKILLS, help_for, lesson_for, skills_for, spoken, steps_for
from beadtrace.web import credentials, histories, sittings, teaching, trials
from beadtrace.web.models import Answer, Classroom, Sitting, Student
from tests.web.devices import KEEP_IN, RODS, read_terms
from tests.web.people import PASSWORD, Child, enrol, on_sqlite_only, teacher_client


@pytest.mark.slow
@pytest.mark.parametrize(
    ("site", "screen"),
    [("sqlite", "tablet"), ("postgresql", "desktop"), ("sqlite", "phone")],
    indirect=["site"],
    scope="session",
)
def test_from_a_new_class_to_a_weak_skill_on_the_dashboard(screen, device, support):
    support(0)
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
    teacher.press("Preview the list")
    teacher.inspect("preview", "Nobody has been added yet")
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
    child.inspect("newcomer", "Meet the abacus")
    child.press("I can use an abacus already")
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
    expect(child.page.locator(".who")).to_have_text("Otter")
    expect(child.page.locator(".who")).to_be_in_viewport()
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
    needs = teacher.page.locator("#live tr", has_text="Otter").locator("a.tag")
    slider, struggling = teacher.page.get_by_role("slider"), teacher.page.locator("td.struggling")
    slider.fill("100")
    expect(struggling).to_have_count(0)
    expect(needs).to_have_count(0)
    slider.fill("20")
    expect(needs).to_have_text([SKILLS[weak].label])
    expect(struggling.get_by_role("link")).to_have_attribute("href", re.compile(re.escape(weak)))
    assert Classroom.objects.get().confidence == 20
    teacher.inspect("dashboard", "Who needs what")
    needs.click()
    teacher.says(f"{SKILLS[weak].label}: 100%")
    teacher.inspect("skill", "problems behind")
    teacher.press("Otter", "link")
    teacher.inspect("student", "Latest sessions")
    teacher.press("Research", "link")
    teacher.press("Start the trial")
    teacher.inspect("research", "Run the audit")
    teacher.press("Colleagues", "link")
    teacher.fill({"Their username": "room2"})
    teacher.inspect("colleagues", "Add a colleague")
    teacher.press("Add them")
    teacher.inspect("colleague", "/password/")


@on_sqlite_only
def test_beads_push_their_neighbours_by_mouse_and_keyboard(child, support):
    support(0)
    Student.objects.update(reached=20)  # With carries open, there are always three rods.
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


@pytest.mark.slow
@on_sqlite_only
def test_a_lesson_takes_earth_beads_one_at_a_time_and_says_what_a_wrong_bead_should_be(
    child, otter
):
    skill = "fiveComplements.2=5-3"
    teaching.set_skills(otter.student, unlock={skill})
    child.page.goto(f"/me/lesson/{skill}/")
    child.heard(SKILLS[skill].rule)
    child.press("Show me")
    child.inspect("lesson", "Your turn")
    child.press("ones, heaven bead")
    child.heard("Not that one. On the ones rod, move")
    for example in lesson_for(skill, otter.student.curriculum.skills).examples:
        expect(child.page.locator("#abacus:not(.showing) ~ #reading")).to_have_text("0")
        for move in (move for step in example.steps for move in step.moves[::-1]):
            child.move(move, one_at_a_time=True)
    child.says("You did it!")
    assert sum("Not that one" in phrase for phrase in child.page.evaluate("heard")) == 1


@pytest.mark.slow
@on_sqlite_only
def test_a_child_who_cannot_read_is_talked_through_the_beginning(device, classroom):
    child = device("tablet")
    child.take_over(Child(enrol(classroom, "Fox", reached=None)).client)
    child.page.goto("/me/")
    child.heard("meet the abacus")
    child.press("Show me", "link")
    for topic in BEGINNING:
        child.page.wait_for_url(f"**/{topic.id}/")
        for task in topic.tasks:
            child.heard(task.text)
            assert child.page.locator(".rod").count() == task.rods
            if task.kind == "set":
                child.press("Hint")
                child.heard(task.hint)
                while lit := child.lit_beads():
                    child.press(lit[0])
                    if child.page.locator("#hint").is_visible():
                        child.press("Hint")
            elif task.kind == "read":
                expect(child.page.locator("#reading")).to_be_hidden()
                child.press(str(next(c for c in task.choices if c != task.value)))
                child.heard(task.hint)
                if topic is BEGINNING[-1]:
                    child.inspect("beginning", task.hint)
                child.press(str(task.value))
            expect(child.page.locator("#reading")).to_have_text(str(task.value))
            child.press("Next")
    child.heard("warm-up")


@pytest.mark.slow
@on_sqlite_only
def test_support_fades_from_shown_to_cued_to_hinted_to_alone(child, support):
    page = child.page
    support(3)
    child.press("Start")
    for number, level in enumerate((3, 2, 1, 0), 1):
        terms = child.problem(number)
        problem = sittings.posed_problem(Sitting.objects.get())
        child.heard("tap the green button to check" if number < 4 else spoken(terms)[-1])
        heard, cues = (
            " ".join(page.evaluate("heard.splice(0)")),
            help_for(terms, 2, problem.target).cues,
        )
        assert " ".join(spoken(terms)) in heard and ("Your turn" in heard) == (level == 3)
        assert (SKILLS[cues[0].skills[0]].rule in heard) == (level == 1) or len(cues[0].skills) > 1
        expect(page.locator("#bubble")).to_be_visible(visible=level > 0)
        if level:
            child.inspect(f"support-{level}", "Check")
        for step in steps_for(terms):
            for move in step.moves:
                lit = level == 3 or (level == 2 and step in cues)
                assert len(child.lit_beads()) == lit * (abs(move.change) % 5 or 1)
                child.move(move)
        support(max(level - 1, 0))
        child.press("Check")
        child.press("Next")
    stored = Answer.objects.order_by("id").values_list("correct", "help", "support")
    assert list(stored) == [(True, level, level) for level in (3, 2, 1, 0)]


@pytest.mark.slow
@on_sqlite_only
def test_the_sound_can_be_turned_off_and_listen_still_reads_the_page(child):
    child.press("Read everything aloud")
    child.press("Start")
    terms = child.problem(1)
    assert child.page.evaluate("heard") == []
    child.press("Listen")
    child.heard(" ".join(spoken(terms)))


@pytest.mark.slow
@on_sqlite_only
def test_a_tap_that_slides_moves_the_bead_and_a_drag_that_returns_does_not(child, support):
    support(0)
    child.press("Start")
    child.problem(1)
    mouse, bead = child.page.mouse, child.page.get_by_label("ones, earth bead 1")
    for path in ([8], [-8], [12], [-16], [16], [-12], [-30, 0]):
        before, box = bead.get_attribute("aria-pressed"), bead.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        mouse.move(x, y)
        mouse.down()
        for slid in path:
            mouse.move(x + 3, y + slid)
        mouse.up()
        assert (bead.get_attribute("aria-pressed") != before) == (len(path) == 1), path


@pytest.mark.slow
@on_sqlite_only
def test_a_double_tap_on_hint_takes_one_hint_and_enter_then_checks(child, support):
    support(0)
    child.press("In my head", "radio")
    child.press("Start")
    total = sum(child.problem(1))
    child.page.locator("#help").dblclick(delay=100)
    child.says("Look at")
    child.page.keyboard.type(f"{total}\n")
    expect(child.page.locator("#bubble.right")).to_be_visible()
    child.page.keyboard.press("Enter")
    total = sum(child.problem(2))
    child.page.locator("#help").press("Enter")
    child.says("Look at")
    child.page.keyboard.type(f"{total}\n")
    expect(child.page.locator("#bubble.right")).to_be_visible()
    assert list(Answer.objects.values_list("help", "correct")) == [(1, True)] * 2


@on_sqlite_only
def test_a_double_tap_makes_one_class(device, classroom):
    teacher = device()
    teacher.take_over(teacher_client(classroom))
    teacher.page.goto("/")
    teacher.fill({"Name of a new class": "Class 4"})
    teacher.page.get_by_role("button", name="Make the class").dblclick(delay=20)
    teacher.says("Add children")
    assert Classroom.objects.count() == 2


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
    assert len(flashed) == 3 and tuple(answer.calculation) == tuple(flashed)
    assert answer.sitting.drill.interval == 0.7


@on_sqlite_only
def test_dictation_speaks_the_terms_and_does_not_show_them(child):
    child.page.locator(".game.dictation").get_by_text("Size and speed").click()
    child.page.locator(".game.dictation").get_by_label("Working").select_option("own")
    child.press("Play dictation")
    child.press("Go")
    expect(child.page.locator("#terms")).to_have_text("?")
    heard = [h for h in child.page.evaluate("heard") if re.fullmatch(r"(\w+ )?\d+", h)]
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


@pytest.mark.slow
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
    child.says("Not 10th kyu sums yet")
    child.says("1 right out of 10")


@pytest.mark.slow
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
    teacher.page.get_by_role("radiogroup", name="Problem 1", exact=True).get_by_label(
        "Right"
    ).check()
    teacher.page.keyboard.press("Enter")
    second = teacher.page.get_by_role("radiogroup", name="Problem 2", exact=True)
    expect(second.get_by_label("Not done")).to_be_focused()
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


def scanned(page):
    """What a camera reads from the first card's code, as the browser draws it."""
    grey = page.locator(".sign-in-card svg").first.evaluate("""async (svg) => {
        const canvas = new OffscreenCanvas(300, 300).getContext("2d");
        const path = [...svg.querySelectorAll("path")].at(-1);
        canvas.fillStyle = "#fff";
        canvas.fillRect(0, 0, 300, 300);
        canvas.scale(300 / svg.viewBox.baseVal.width, 300 / svg.viewBox.baseVal.width);
        canvas.stroke(new Path2D(path.getAttribute("d")));
        return [...canvas.getImageData(0, 0, 300, 300).data].filter((_, at) => at % 4 === 0);
    }""")
    return zxingcpp.read_barcode(np.array(grey, np.uint8).reshape(300, 300)).text


@pytest.mark.slow
@on_sqlite_only
def test_a_child_signs_in_by_scanning_their_card(child, device, classroom):
    student, teacher = enrol(classroom, "Łukasz O'Neil & Co"), device()
    teacher.take_over(teacher_client(classroom))
    teacher.page.goto(f"/child/{student.pk}/card/")
    address = scanned(teacher.page)
    child.page.goto(address)  # Otter is still signed in on this device.
    child.says(f"Hello, {student.name}!")
    teacher.page.goto(f"/child/{student.pk}/")
    teacher.press("Make a new secret")
    teacher.says("The new secret")
    child.page.goto(address)
    child.says("That does not match")
    assert "secret" not in child.page.url


@on_sqlite_only
def test_the_warm_up_and_the_verdict_say_which_button_goes_on(device, classroom):
    child, fox = device("tablet"), Child(enrol(classroom, "Fox", reached=None)).start("screen")
    child.take_over(fox.client)
    child.page.goto(fox.url)
    child.heard("tap the green button to check. If you have not learnt this yet, tap the question")
    fox.finish()
    Student.objects.update(introduced=list(SKILLS))
    child.page.goto(fox.start().url)
    child.type_answer(sum(child.problem(1)))
    child.heard("Tap the green button to go on")


@on_sqlite_only
def test_nothing_waits_for_a_voice_that_is_silent_until_a_tap(child, otter, support):
    support(3)
    # The page would give up on a phrase after five seconds or more. Here it never does.
    child.page.add_init_script("""const hurried = setTimeout;
        window.setTimeout = (act, ms) => ms < 5000 && hurried(act, ms);""")
    child.page.goto(otter.start("screen").url)
    child.problem(1)
    assert child.page.evaluate("heard") == []
    child.press(child.lit_beads()[0])
    child.page.wait_for_function("() => heard.length")


@on_sqlite_only
def test_a_wrong_bead_in_a_cued_problem_is_answered_as_in_a_lesson(child, support):
    support(3)
    child.press("Start")
    steps = steps_for(child.problem(1))
    lit = child.lit_beads()
    wrong = "ones, earth bead 4" if "heaven" in lit[0] else "ones, heaven bead"
    if abs(steps[0].amount) % 10 > 5:  # Both kinds of bead must move there.
        wrong = "ones, earth bead 4"
    child.press(wrong)
    child.heard("Not that one. On the")
    expect(child.page.locator("#abacus:not(.showing) ~ #reading")).to_have_text("0")
    assert child.lit_beads() == lit
    child.work(steps)
    child.heard("Now tap the green button")
    child.press("Check")
    expect(child.page.locator("#bubble.right")).to_be_visible()
    assert not Answer.objects.get().bypassed


@on_sqlite_only
def test_a_wrong_bead_on_the_way_to_the_cued_step_is_put_back(device, classroom, support):
    support(2)
    child, fox = device("phone"), Child(enrol(classroom, "Fox", reached=7)).start("screen")
    child.take_over(fox.client)
    child.page.goto(fox.url)
    steps = steps_for(child.problem(1))
    assert steps[0].amount < 5 and not child.lit_beads()  # The five complement comes later.
    child.press("ones, heaven bead")
    child.heard("Not that one")
    expect(child.page.locator(".bead.cued")).to_have_count(steps[0].amount)
    child.work(steps)
    child.press("Check")
    expect(child.page.locator("#bubble.right")).to_be_visible()


@on_sqlite_only
def test_listen_does_not_cut_into_a_dictation(child):
    child.press("Play dictation")
    child.says("Ready?")
    child.page.evaluate("window.speaksSlowly = true")
    child.page.evaluate("""new MutationObserver(() => terms.matches(".heard") && listen.click())
        .observe(terms, {attributes: true})""")
    child.press("Go")
    expect(child.page.locator("#terms")).to_have_text("?")
    assert "cannot speak" not in child.page.inner_text("body")
    assert sum(bool(re.fullmatch(r"(\w+ )?\d+", h)) for h in child.page.evaluate("heard")) == 5


@on_sqlite_only
def test_a_hint_survives_a_reload(child, support):
    support(0)
    child.press("Start")
    child.problem(1)
    child.press("Hint")
    child.says("Look at")
    child.page.reload()
    child.says("Look at")
    expect(child.page.locator("#help")).to_have_text("Break it down")


@pytest.mark.slow
@on_sqlite_only
@pytest.mark.parametrize("next_up", ["warm-up", "practice", "check-in"])
def test_start_is_in_view_on_a_small_phone(next_up, device, classroom):
    student = enrol(classroom, "Maximiliane Featherstone", None if next_up == "warm-up" else 8)
    Student.objects.update(introduced=[*SKILLS, *(topic.id for topic in BEGINNING)])
    if next_up == "check-in":
        trials.start(classroom, ["classic", "planner"], 3)
    phone = device("phone")
    phone.take_over(Child(student).client)
    phone.page.goto("/me/")
    phone.inspect(next_up, next_up)
    start = phone.page.get_by_role("button", name="Start", exact=True).bounding_box()
    assert start["y"] + start["height"] <= 640


@on_sqlite_only
def test_a_roster_is_previewed_again_when_a_column_is_chosen(device, classroom):
    teacher = device()
    teacher.take_over(teacher_client(classroom))
    teacher.page.goto(f"/class/{classroom.pk}/roster/")
    teacher.fill({"Paste names": "Class 3\nName,Mother\nEmma,Ann\nEmma,Eve\nTotal,2"})
    teacher.press("Preview the list")
    teacher.inspect("namesakes", "add an initial")
    teacher.page.get_by_label("Mother").select_option("Last name")
    expect(teacher.page.get_by_label("Name 2")).to_have_value("Emma Eve")
    teacher.fill({"Name 1": "Emma B"})
    teacher.press("Add to the class")
    teacher.says("Added 2 children")
    assert [child.name for child in classroom.students.all()] == ["Emma B", "Emma Eve"]
