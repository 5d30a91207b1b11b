"""What is wrong in a workspace, why DKT leads there, and what to change."""
