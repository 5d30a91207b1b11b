"""One workspace's metrics, findings and better KC model; the portfolio's ranking."""
