"""Questions that a trial answers: did it work, how many students, which learning curve."""
