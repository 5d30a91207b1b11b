"""Which shape one student's learning has, judged on students that the fit never saw."""
