"""What counts as mastery, and the BKT rates under which it is earned. This loads no library."""

MASTERY = 0.95

# Within these, mastery takes two to six right answers, errors never reach it, and two undo it.
# The caps on guess and slip are Corbett and Anderson's.
TUTOR_BOUNDS = {
    "prior": (0.02, 0.5),
    "learn": (0.02, 0.4),
    "guess": (0.1, 0.3),
    "slip": (0.01, 0.1),
}
