"""How often `assert_close` has had elements to compare in this process. A run that compares nothing fails."""

assertions = 0
