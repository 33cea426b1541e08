"""Work with the reports of runs."""
