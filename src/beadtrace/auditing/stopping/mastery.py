from beadtrace.auditing.stopping.problems import problem_numbers as problem_numbers
