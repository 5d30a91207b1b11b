"""History to mastery to next problems. No database and no clock."""
