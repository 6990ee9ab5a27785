"""Finding to experiment to verdict. This runs the code that it is given, and `check` never imports it."""
