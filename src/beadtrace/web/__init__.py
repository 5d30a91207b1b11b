"""The practice app. It stores raw results and calls the tutor."""
