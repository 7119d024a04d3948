"""From submissions to a report: align hypotheses with their sets, count, and average."""
