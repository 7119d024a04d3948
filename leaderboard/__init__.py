"""A folder of submissions, ranked and published."""
