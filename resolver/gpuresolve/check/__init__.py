"""Check that an environment runs on a target, by the same rules that the solver uses."""
