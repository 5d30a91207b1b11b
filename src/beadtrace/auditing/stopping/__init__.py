"""The tutor's stopping rule, and who mastered, failed or quit by it."""
