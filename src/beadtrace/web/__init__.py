"""The practice app. It stores raw events and leaves every judgement to `beadtrace.tutor`."""
