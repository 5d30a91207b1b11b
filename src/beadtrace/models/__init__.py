"""Knowledge-tracing models: fit, predict, save."""
