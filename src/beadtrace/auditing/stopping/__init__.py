"""The tutor's stopping rule: who mastered, failed or quit, and what other settings would do."""
