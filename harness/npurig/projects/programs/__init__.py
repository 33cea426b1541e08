"""Whole programs: a `main()` that allocates, launches with `<<<>>>` and checks.

`building` splits each source into its two sides. `running` starts the host side, and turns its calls into commands.
"""
